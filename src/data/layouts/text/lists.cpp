// Files in JSON that list a split: PaddleOCR's, with a line for each image, PytorchOCR's and
// MMOCR's.

#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/text.hpp"

#include "data/layouts/layouts.hpp"
#include "data/layouts/syntax/json.hpp"
#include "data/layouts/text/common.hpp"

namespace lockstep::data {
namespace {

using Entries = std::vector<ListEntry>;

bool marks_illegible(const std::optional<std::string>& text) {
  return text == "###" || text == "*";
}

bool flag_of(const Json& word, const char* key, const std::string& where) {
  const std::string flag = lower_case(text_of(word, key).value_or("false"));
  if (flag != "true" && flag != "false" && flag != "1" && flag != "0") {
    throw BadInput("{}: \"{}\" is '{:.60}', but must be true or false", where, key, flag);
  }
  return flag == "true" || flag == "1";
}

Entries paddleocr_entries(Source& source, const std::string& list) {
  Entries entries;
  for (const auto& [number, line] : lines_of(io::read_text(source.root / list))) {
    const std::string where = fmt::format("{}:{}", (source.root / list).string(), number);
    const std::size_t gap = std::min(line.find('\t'), line.rfind(" [", line.find('{')));
    const Json words = gap == std::string::npos ? Json() : parse_json(line.substr(gap), where);
    if (!words.is_array()) {
      throw BadInput("{}: expected an image's path, a tab and a JSON list, and found '{:.60}'",
                     where, line);
    }
    ListEntry& entry =
        entries.emplace_back(ListEntry{std::string(trimmed(line.substr(0, gap))), number});
    for (const Json& word : words) {
      add_text(source, entry.annotation, points_of(word, "points", where),
               marks_illegible(text_of(word, "transcription")), where);
    }
    source.pack_ranks->advance();
  }
  return entries;
}

void add_pytorchocr_word(Source& source, Annotation& image, const Json& word,
                         const std::string& where) {
  Polygon polygon = points_of(word, "polygon", where);
  const std::optional<std::string> text = text_of(word, "text");
  if (text && text->empty()) {
    ++source.mended["Polygons with an empty text, left out as by PytorchOCR"];
    return;
  }
  const bool illegible = flag_of(word, "illegibility", where);
  if (!illegible && marks_illegible(text)) {
    ++source.mended["Texts ### or * without \"illegibility\", cared for as by PytorchOCR"];
  }
  add_text(source, image, std::move(polygon), illegible, where);
}

void add_mmocr_word(Source& source, Annotation& image, const Json& word, const std::string& where) {
  add_text(source, image, points_of(word, "polygon", where), flag_of(word, "ignore", where), where);
}

/// How a file with a `data_list` calls its parts.
struct DataList {
  const char* image;
  const char* words;
  void (*add_word)(Source&, Annotation&, const Json&, const std::string&);
};

Entries data_list_entries(Source& source, const std::string& list, const DataList& form) {
  const std::string name = source.root / list;
  const Json all = parse_json(io::read_text(name), name);
  const std::string folder = tidy_path(text_of(all, "data_root").value_or(""));
  Entries entries;
  for (const Json& item : member(all, "data_list", Json::value_t::array, name)) {
    const std::string where = fmt::format("{}, entry {} of data_list", name, entries.size() + 1);
    const std::string file = member(item, form.image, Json::value_t::string, where);
    ListEntry& entry = entries.emplace_back(ListEntry{joined(folder, tidy_path(file))});
    for (const Json& word : member(item, form.words, Json::value_t::array, where)) {
      form.add_word(source, entry.annotation, word, fmt::format("{} ({:.200})", where, file));
    }
    source.pack_ranks->advance();
  }
  return entries;
}

void read_text_lists(Source& source, const std::function<Entries(const std::string&)>& read) {
  source.kind = "text";
  add_text_splits(source, read_label_lists(source, [&](const std::string& file,
                                                       const std::string&) { return read(file); }));
}

}  // namespace

bool is_paddleocr(const Glance& file) {
  if (file.extension == ".json" || file.extension == ".xml") return false;
  return (file.has("\"points\"") && file.text.find('[') < file.text.find('{')) || file.has("\t[]");
}

bool is_pytorchocr(const Glance& file) {
  return file.extension == ".json" && file.has("\"data_list\"") && !file.has("\"img_path\"");
}

bool is_mmocr(const Glance& file) {
  return file.extension == ".json" && file.has("\"data_list\"") && file.has("\"img_path\"") &&
         file.has("\"polygon\"");
}

void read_paddleocr(Source& source) {
  read_text_lists(source, [&](const std::string& file) { return paddleocr_entries(source, file); });
}

void read_pytorchocr(Source& source) {
  read_text_lists(source, [&](const std::string& file) {
    return data_list_entries(source, file, {"img_name", "annotations", add_pytorchocr_word});
  });
}

void read_mmocr(Source& source) {
  read_text_lists(source, [&](const std::string& file) {
    return data_list_entries(source, file, {"img_path", "instances", add_mmocr_word});
  });
}

}  // namespace lockstep::data
