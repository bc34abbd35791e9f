// One file for each split, in JSON: PaddleOCR's, with a line for each image, and PytorchOCR's.

#include <algorithm>

#include <nlohmann/json.hpp>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/text.hpp"

#include "data/layouts/layouts.hpp"
#include "data/layouts/text/common.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Test = bool (*)(const fs::path&);

/// A folder with more has a file for each image, which is another format.
constexpr std::size_t kMostFilesTried = 64;

/// In the root, or in a folder of it that is named after a split or after labels.
std::vector<fs::path> find_lists(const fs::path& root, const std::string& extension, Test test) {
  Finder finder(root);
  std::vector<fs::path> folders{""};
  for (const std::string& folder : finder.listing({}).folders) {
    const std::string name = lower_case(folder);
    if (name.starts_with("anno") || name.starts_with("label") || !split_named_in(folder).empty()) {
      folders.emplace_back(folder);
    }
  }
  std::vector<fs::path> lists;
  for (const fs::path& folder : folders) {
    const std::vector<fs::path> files = finder.files(folder, extension);
    if (files.size() > kMostFilesTried) continue;
    std::ranges::copy_if(files, std::back_inserter(lists),
                         [&](const fs::path& file) { return test(root / file); });
  }
  return lists;
}

Json parse(std::string_view text, const std::string& where) {
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw BadInput("{}: this is not valid JSON: {:.200}", where,
                   message.substr(message.find(' ') + 1));
  }
}

const Json& member(const Json& object, const char* key, Json::value_t type,
                   std::string_view where) {
  const auto found = object.find(key);
  if (found != object.end() && found->type() == type) return *found;
  throw BadInput("{}: \"{}\" is {}, but must be a JSON {}", where, key,
                 found == object.end() ? "missing" : fmt::format("a {}", found->type_name()),
                 Json(type).type_name());
}

/// A transcription, which may have been saved as a number.
std::optional<std::string> text_of(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || !found->is_primitive() || found->is_null()) return std::nullopt;
  return found->is_string() ? found->get<std::string>() : found->dump();
}

bool marks_illegible(const std::optional<std::string>& text) {
  return text == "###" || text == "*";
}

/// [[x, y], ...], or [x, y, ...].
Polygon polygon_of(const Json& object, const char* key, const std::string& where) {
  const auto refuse = [&] {
    throw BadInput("{}: \"{}\" must be a list of points, as [[10, 20], [90, 20], [90, 45]]", where,
                   key);
  };
  std::vector<double> numbers;
  const auto take = [&](const Json& item) {
    std::optional<double> number;
    if (item.is_number()) number = item.get<double>();
    if (item.is_string()) number = parse_number(item.get<std::string>());
    number ? numbers.push_back(*number) : refuse();
  };
  for (const Json& item : member(object, key, Json::value_t::array, where)) {
    if (item.is_array() && item.size() == 2) {
      take(item[0]);
      take(item[1]);
    } else {
      take(item);
    }
  }
  if (numbers.size() % 2 != 0) refuse();
  Polygon polygon;
  for (std::size_t i = 0; i < numbers.size(); i += 2)
    polygon.push_back({numbers[i], numbers[i + 1]});
  return polygon;
}

/// Reads the list of one split.
class ListReader {
 public:
  ListReader(Source& source, Finder& finder, const NamedSplit& named)
      : source_(&source), finder_(&finder), list_(named.annotations) {
    if (!named.images.empty()) bases_.push_back(tidy_path(named.images));
    bases_.insert(bases_.end(), {list_.parent_path(), ""});
  }

  std::vector<AnnotatedImage> paddleocr() {
    for (const auto& [number, line] : read_lines(*source_, list_)) {
      const std::string where = fmt::format("{}:{}", name(), number);
      const std::size_t gap = std::min(line.find('\t'), line.rfind(" [", line.find('{')));
      const Json words = gap == std::string::npos ? Json() : parse(line.substr(gap), where);
      if (!words.is_array()) {
        throw BadInput("{}: expected an image's path, a tab and a JSON list, and found '{:.60}'",
                       where, line);
      }
      if (!add_image(tidy_path(std::string(trimmed(line.substr(0, gap)))), where)) continue;
      for (const Json& word : words) {
        add_text(*source_, images_.back(), polygon_of(word, "points", where),
                 marks_illegible(text_of(word, "transcription")), where);
      }
    }
    return std::move(images_);
  }

  std::vector<AnnotatedImage> pytorchocr() {
    source_->files.push_back(list_);
    const Json all = parse(io::read_text(name()), name());
    const fs::path folder = tidy_path(text_of(all, "data_root").value_or(""));
    Index count = 0;
    for (const Json& entry : member(all, "data_list", Json::value_t::array, name())) {
      const std::string where = fmt::format("{}, entry {} of data_list", name(), ++count);
      const std::string file = member(entry, "img_name", Json::value_t::string, where);
      if (!add_image(folder / tidy_path(file), where)) continue;
      for (const Json& word : member(entry, "annotations", Json::value_t::array, where)) {
        add_annotation(word, fmt::format("{} ({:.200})", where, file));
      }
    }
    return std::move(images_);
  }

 private:
  std::string name() const { return source_->root / list_; }

  /// Returns false if the image is not found.
  bool add_image(const fs::path& written, const std::string& where) {
    source_->pack_ranks->advance();
    std::optional<fs::path> origin = finder_->relocate(written, bases_);
    if (origin) origin = finder_->file(*origin);
    if (origin) {
      images_.push_back(text_image(*origin));
    } else {
      source_->faults.push_back(fmt::format("{}: the image {:.200} is not under {}", where,
                                            written.string(), source_->root.string()));
    }
    return origin.has_value();
  }

  void add_annotation(const Json& word, const std::string& where) {
    Polygon polygon = polygon_of(word, "polygon", where);
    const std::optional<std::string> text = text_of(word, "text");
    if (text && text->empty()) {
      ++source_->mended["Polygons with an empty text, left out as by PytorchOCR"];
      return;
    }
    const std::string flag = lower_case(text_of(word, "illegibility").value_or("false"));
    if (flag != "true" && flag != "false" && flag != "1" && flag != "0") {
      throw BadInput("{}: \"illegibility\" is '{:.60}', but must be true or false", where, flag);
    }
    const bool illegible = flag == "true" || flag == "1";
    if (!illegible && marks_illegible(text)) {
      ++source_->mended["Texts ### or * without \"illegibility\", cared for as by PytorchOCR"];
    }
    add_text(*source_, images_.back(), std::move(polygon), illegible, where);
  }

  Source* source_;
  Finder* finder_;
  fs::path list_;
  std::vector<fs::path> bases_;
  std::vector<AnnotatedImage> images_;
};

void read_lists(Source& source, const std::vector<fs::path>& candidates,
                std::vector<AnnotatedImage> (ListReader::*read)()) {
  Finder finder(source.root);
  AnnotatedSplits splits;
  for (const auto& [split, named] : choose_text_splits(source, candidates)) {
    splits[split] = (ListReader(source, finder, named).*read)();
  }
  add_text_splits(source, std::move(splits));
}

}  // namespace

bool is_paddleocr_file(const fs::path& file) {
  const std::string text = head_and_tail(file);
  return text.find("\"points\"") != std::string::npos && text.find('[') < text.find('{');
}

bool is_pytorchocr_file(const fs::path& file) {
  return head_and_tail(file).find("\"data_list\"") != std::string::npos;
}

bool is_paddleocr(const fs::path& folder) {
  return !find_lists(folder, ".txt", is_paddleocr_file).empty();
}

bool is_pytorchocr(const fs::path& folder) {
  return !find_lists(folder, ".json", is_pytorchocr_file).empty();
}

void list_paddleocr(Source& source) {
  read_lists(source, find_lists(source.root, ".txt", is_paddleocr_file), &ListReader::paddleocr);
}

void list_pytorchocr(Source& source) {
  read_lists(source, find_lists(source.root, ".json", is_pytorchocr_file), &ListReader::pytorchocr);
}

}  // namespace lockstep::data
