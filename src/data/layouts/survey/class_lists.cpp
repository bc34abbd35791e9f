#include "data/layouts/survey/class_lists.hpp"

#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"

#include "data/layouts/survey/label_files.hpp"
#include "data/layouts/syntax/lines.hpp"

namespace lockstep::data {
namespace {

/// A labelling tool's list grows at its end, so the longer of two may go on from the shorter.
std::optional<ClassList> agreed_list(Source& source, const std::vector<std::string>& files) {
  std::optional<ClassList> longest;
  for (const std::string& file : files) {
    ClassList list = read_class_list(source, file);
    if (!longest) longest = list;
    const auto [ours, theirs] = std::ranges::mismatch(longest->names, list.names);
    if (ours != longest->names.end() && theirs != list.names.end()) {
      throw BadInput(
          "{}: {} and {} disagree on class {}: '{:.100}' or '{:.100}'. Keep one of them, or give "
          "each folder of labels its own",
          source.root.string(), longest->file, file, ours - longest->names.begin(), *ours, *theirs);
    }
    if (theirs != list.names.end()) longest = std::move(list);
  }
  return longest;
}

void relabel(AnnotatedSplits& splits, const std::vector<std::int32_t>& labels) {
  for (auto& [split, images] : splits) {
    for (AnnotatedImage& image : images) {
      std::vector<Object>& objects = image.annotation.objects;
      for (Object& object : objects) object.label = labels[object.label];
      std::erase_if(objects, [](const Object& object) { return object.label < 0; });
    }
  }
}

}  // namespace

bool is_placeholder_class(const std::string& name) {
  return name == "_background_" || name == "__background__" || name == "__ignore__";
}

ClassList read_class_list(Source& source, const std::string& file) {
  ClassList list{file};
  for (Line& line : read_lines(source, file)) list.names.push_back(std::move(line.text));
  if (list.names.empty() || list.names.size() > kMostClasses) {
    throw BadInput("{} has {} lines; it must name from 1 to {} classes, one a line",
                   (source.root / file).string(), list.names.size(), kMostClasses);
  }
  return list;
}

std::optional<ClassList> class_list_in(Source& source, const std::string& folder) {
  std::vector<std::string> files;
  for (const std::string& name : tree_of(source).listing(folder).files) {
    if (is_class_list_name(name)) files.push_back(joined(folder, name));
  }
  std::erase_if(files,
                [&](const std::string& file) { return form_of(source, file) != kClassList; });
  return agreed_list(source, files);
}

std::optional<ClassList> class_list_for(Source& source, const std::string& labels,
                                        const std::string& images) {
  std::vector<std::string> folders{labels, images};
  for (std::string above = labels; !above.empty() && above != "/";) {
    folders.push_back(above = folder_of(above));
  }
  for (const std::string& folder : folders) {
    if (auto list = class_list_in(source, folder)) return list;
  }
  return agreed_list(source, files_of(source, kClassList));
}

std::vector<std::int32_t> merge_classes(Source& source, const std::vector<std::string>& names,
                                        bool may_add) {
  std::vector<std::string>& known = source.class_names;
  if (known.empty()) known = names;
  std::unordered_map<std::string, std::size_t> places;
  for (std::size_t i = 0; i < known.size(); ++i) places.emplace(known[i], i);
  std::vector<std::int32_t> labels;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (may_add && places.emplace(names[i], known.size()).second) known.push_back(names[i]);
    // Its own place first, since two classes may share a name.
    const auto place = places.find(names[i]);
    const std::size_t label = place == places.end() ? -1 : place->second;
    labels.push_back(
        static_cast<std::int32_t>(i < known.size() && known[i] == names[i] ? i : label));
  }
  return labels;
}

void drop_classes(Source& source, AnnotatedSplits& splits, const std::set<std::int32_t>& labels) {
  if (labels.empty()) return;
  const std::vector<std::string> names = std::exchange(source.class_names, {});
  const std::vector<std::string> ids = std::exchange(source.class_ids, {});
  std::vector<std::int32_t> kept;
  for (std::int32_t label = 0; label < std::ssize(names); ++label) {
    kept.push_back(labels.contains(label) ? -1
                                          : static_cast<std::int32_t>(source.class_names.size()));
    if (labels.contains(label)) continue;
    source.class_names.push_back(names[label]);
    if (!ids.empty()) source.class_ids.push_back(ids[label]);
  }
  relabel(splits, kept);
}

std::int32_t NamedClasses::label(const std::string& name, const std::string& where) {
  const auto [entry, is_new] = labels_.try_emplace(name, static_cast<std::int32_t>(met_.size()));
  if (is_new) met_.emplace_back(name, where);
  if (met_.size() > kMostClasses) {
    throw BadInput("{}: there are more than {} classes", where, kMostClasses);
  }
  return entry->second;
}

void NamedClasses::declare(const std::string& name) {
  if (std::ranges::count(declared_, name) == 0) declared_.push_back(name);
}

/// In the folder that holds all images and labels, or above it.
std::optional<ClassList> NamedClasses::find_list(const AnnotatedSplits& splits) const {
  if (!source_->named.class_list.empty())
    return read_class_list(*source_, source_->named.class_list);
  std::optional<std::string> top;
  const auto include = [&](const std::string& file) {
    top = common_folder(top.value_or(folder_of(file)), file);
  };
  std::ranges::for_each(source_->files, include);
  for (const auto& [split, images] : splits) {
    for (const AnnotatedImage& image : images) include(image.origin);
  }
  for (std::string folder = top.value_or(""); folder != "/"; folder = folder_of(folder)) {
    for (const char* name : {"label_list.txt", "labels.txt", "classes.txt"}) {
      const auto file = tree_of(*source_).file(joined(folder, name));
      if (file && form_of(*source_, *file) == kClassList) return read_class_list(*source_, *file);
    }
    if (folder.empty()) break;
  }
  return std::nullopt;
}

void NamedClasses::finish(AnnotatedSplits& splits) {
  const std::optional<ClassList> list = declared_.empty() ? find_list(splits) : std::nullopt;
  std::vector<std::string>& names = source_->class_names;
  names = list ? list->names : declared_;
  const std::set<std::string> known(names.begin(), names.end());
  std::map<std::string, std::string> undeclared;
  std::vector<std::string> as_met;
  for (const auto& [name, where] : met_) {
    as_met.push_back(name);
    if (known.contains(name)) continue;
    if (list && !is_placeholder_class(name)) {
      throw BadInput("{}: the class '{:.100}' is not in {}. Add it there, or mend the name", where,
                     name, (source_->root / list->file).string());
    }
    undeclared[name] = fmt::format("'{:.100}' in {}", name, where);
  }
  refuse_lookalikes("classes", undeclared,
                    "Spell them the same, or if they are two, list all classes in classes.txt");
  // Sorted, so that labels do not depend on which image comes first.
  for (const auto& [name, where] : undeclared) names.push_back(name);
  relabel(splits, merge_classes(*source_, as_met));
}

}  // namespace lockstep::data
