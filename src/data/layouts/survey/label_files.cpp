#include "data/layouts/survey/label_files.hpp"

#include <algorithm>

#include "lockstep/base/strings.hpp"
#include "lockstep/io/image.hpp"

#include "data/layouts/layouts.hpp"
#include "data/layouts/syntax/lines.hpp"
#include "data/layouts/syntax/table.hpp"

namespace lockstep::data {
namespace {

constexpr std::size_t kNamesakesSampled = 32;
constexpr std::size_t kOthersSampled = 256;
constexpr std::size_t kLinesTried = 32;

/// A line is an image's path or name, and may go on with its XML file.
bool is_split_list(const Glance& file) {
  if (file.extension != ".txt" || file.is_namesake) return false;
  if (split_named(stem_of(file.path)).split.empty()) return false;
  return std::ranges::any_of(first_lines(file.text, kLinesTried), [&](const Line& line) {
    return extension_of(line.text) == ".xml" || has_image_named(*file.source, line.text) ||
           io::has_image_extension(line.text);
  });
}

bool is_split_table(const Glance& file) {
  const std::optional<Header> header = find_header(file.text, file.path);
  return header && header->kind == TableKind::splits;
}

bool names_images(const Glance& file) {
  constexpr std::string_view kGaps = " \t\n,;|\"'<>";
  constexpr std::size_t kBytesTried = 8192;
  const std::string_view text = std::string_view(file.text).substr(0, kBytesTried);
  int found = 0;
  for (std::size_t begin = 0, end = 0; begin < text.size() && found < 2; begin = end + 1) {
    end = std::min(text.find_first_of(kGaps, begin), text.size());
    const std::string word(text.substr(begin, end - begin));
    if (io::has_image_extension(word) && has_image_named(*file.source, word)) ++found;
  }
  return found == 2;
}

/// `export` writes a model's classes beside its weights, or its configuration for Triton.
bool is_a_models_class_list(Tree& tree, const std::string& file) {
  const std::string folder = folder_of(file);
  return tree.file(joined(folder, "config.pbtxt")) ||
         (extension_of(file) == ".names" && tree.file(joined(folder, stem_of(file) + ".weights")));
}

bool is_read(const std::string& form) {
  return find_reader(form) != nullptr;
}

/// `files` are alike in folder and extension, and all or none are named after an image. A damaged
/// or empty one takes the form of the others, so that their reader judges it.
void sort_into_forms(Source& source, const std::vector<std::string>& files, bool are_namesakes) {
  const std::size_t most = are_namesakes ? kNamesakesSampled : kOthersSampled;
  const std::size_t stride = (files.size() + most - 1) / most;
  std::vector<std::optional<std::string>> forms(files.size());
  std::map<std::string, Index> votes;
  for (std::size_t first = 0; first < stride && votes.empty(); ++first) {
    for (std::size_t i = first; i < files.size(); i += stride) {
      forms[i] = form_of(source, files[i], are_namesakes);
      if (forms[i] != kBlankLabels) ++votes[*forms[i]];
    }
    source.pack_ranks->advance();
  }
  std::string usual(kBlankLabels);
  if (!votes.empty()) {
    usual = std::ranges::max_element(votes, {}, [](const auto& vote) {
              return std::pair(is_read(vote.first), vote.second);
            })->first;
  }
  for (std::size_t i = 0; i < files.size(); ++i) {
    // A list may lie among thousands of label files.
    if (!forms[i] && !are_namesakes && is_class_list_name(name_of(files[i]))) {
      forms[i] = form_of(source, files[i]);
    }
    const bool follows = !forms[i] || (are_namesakes && is_read(usual) && !is_read(*forms[i]));
    source.survey->forms[follows ? usual : *forms[i]].push_back(files[i]);
  }
}

}  // namespace

void look_above_for_images(Source& source) {
  std::error_code ignored;
  const std::string name = std::filesystem::canonical(source.root, ignored).filename();
  if (source.description.empty() && !names_masks(name)) return;
  Tree& tree = tree_of(source);
  tree.folders_under("");
  if (tree.count_images("") == 0) source.survey->image_scope = "..";
}

bool is_class_list_name(std::string_view name) {
  const std::string lower = lower_case(std::string(name));
  for (const char* usual :
       {"classes.txt", "labels.txt", "label.txt", "label_list.txt", "class_names.txt"}) {
    if (lower == usual) return true;
  }
  return lower.ends_with(".names") || lower.ends_with(".labels");
}

bool may_hold_labels(std::string_view name) {
  const std::string extension = extension_of(name);
  for (const char* usual : {".txt", ".xml", ".json", ".jsonl", ".csv", ".tsv"}) {
    if (extension == usual) return true;
  }
  return is_class_list_name(name);
}

bool has_image_named(Source& source, const std::string& path) {
  const std::string name = name_of(portable_path(path));
  return !tree_of(source).folders_with(source.survey->image_scope, name).empty();
}

std::string image_named_by(Source& source, const std::string& file) {
  std::string stem = stem_of(file);
  if (has_image_named(source, stem)) return stem;
  // ICDAR's, Total-Text's and CTW1500's.
  for (const std::string_view prefix : {"gt_", "poly_gt_", "000"}) {
    if (!lower_case(stem).starts_with(prefix)) continue;
    std::string rest = stem.substr(prefix.size());
    const bool fits = prefix != "000" || (rest.size() == 4 && rest.front() == '1');
    if (fits && has_image_named(source, rest)) return rest;
  }
  return stem;
}

std::string form_of(Source& source, const std::string& file, bool is_namesake) {
  const Glance glance{file, extension_of(file), head_and_tail(source.root / file), is_namesake,
                      &source};
  for (const Reader& reader : readers()) {
    if (reader.claims != nullptr && reader.claims(glance)) return std::string(reader.format);
  }
  if (!is_namesake && is_split_table(glance)) return std::string(kSplitTable);
  if (is_class_list_name(name_of(file)) && !names_images(glance)) {
    return std::string(is_a_models_class_list(tree_of(source), file) ? "" : kClassList);
  }
  if (is_namesake) {
    return std::string(trimmed(glance.text, "\n").empty() ? kBlankLabels : kUnknownLabels);
  }
  if (is_split_list(glance)) return std::string(kSplitList);
  return std::string(names_images(glance) || has_bare_coordinates(glance.text, file) ? kUnknownList
                                                                                     : "");
}

const std::vector<std::string>& files_of(Source& source, std::string_view form) {
  Survey& survey = *source.survey;
  if (!std::exchange(survey.has_forms, true)) {
    for (const std::string& folder : survey.tree.folders_under("")) {
      if (survey.tree.is_aside(folder)) continue;
      std::map<std::pair<std::string, bool>, std::vector<std::string>> groups;
      for (const std::string& name : survey.tree.listing(folder).files) {
        if (!may_hold_labels(name)) continue;
        const bool is_namesake = has_image_named(source, image_named_by(source, name));
        groups[{extension_of(name), is_namesake}].push_back(joined(folder, name));
      }
      std::map<std::string, std::ptrdiff_t> before;
      for (const auto& [known, files] : survey.forms) before[known] = std::ssize(files);
      for (const auto& [kind, files] : groups) sort_into_forms(source, files, kind.second);
      for (auto& [known, files] : survey.forms)
        std::sort(files.begin() + before[known], files.end());
    }
  }
  return survey.forms[std::string(form)];
}

}  // namespace lockstep::data
