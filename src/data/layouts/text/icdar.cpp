// A file for each image, with the outline of each word: ICDAR's lines and those like them,
// Total-Text's records, and CTW1500's XML.

#include <algorithm>
#include <cmath>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/image.hpp"
#include "lockstep/io/text.hpp"

#include "data/layouts/detection/yolo_files.hpp"
#include "data/layouts/layouts.hpp"
#include "data/layouts/survey/pairs.hpp"
#include "data/layouts/syntax/xml.hpp"
#include "data/layouts/text/common.hpp"

namespace lockstep::data {
namespace {

constexpr std::size_t kRectangleNumbers = 4;
constexpr std::size_t kQuadNumbers = 8;
/// CTW1500's first form: a box, and then 14 offsets from its corner.
constexpr std::size_t kOffsetNumbers = 32;
constexpr std::size_t kRowsTried = 16;

struct Row {
  /// The numbers that open the line. The last may be text.
  std::vector<double> numbers;
  bool has_words = false;
  bool dont_care = false;

  /// The text may be a number too.
  bool is_rectangle() const {
    return numbers.size() == kRectangleNumbers || numbers.size() == kRectangleNumbers + 1;
  }

  bool has_offsets() const {
    if (numbers.size() != kOffsetNumbers || has_words) return false;
    for (std::size_t i = kRectangleNumbers; i < numbers.size(); ++i) {
      const double side = numbers[2 + i % 2] - numbers[i % 2];
      if (std::abs(numbers[i] - side / 2) > 0.6 * side + 1) return false;
    }
    return true;
  }
};

Row parse_row(std::string_view line) {
  // Between semicolons or tabs, a comma is a decimal mark.
  const Index others = std::ranges::count(line, ';') + std::ranges::count(line, '\t');
  const bool by_commas = others + 1 < Index{kQuadNumbers};
  const std::string_view separators = by_commas ? ",;\t \"" : ";\t \"";
  // After bare numbers, a quote opens the text. A spreadsheet may quote every cell.
  const std::size_t quote = line.starts_with('"') ? std::string_view::npos : line.find('"');
  Row row;
  for (std::size_t at = line.find_first_not_of(separators); at != std::string_view::npos;) {
    const std::size_t end = line.find_first_of(separators, at);
    const std::string_view field = line.substr(at, end - at);
    const std::optional<double> number = parse_number(field);
    row.has_words = row.has_words || !number || at > quote;
    if (!row.has_words) row.numbers.push_back(*number);
    // Some sets name the script before the text, and CTW1500 puts #### before it.
    row.dont_care = field == "###" || field == "#######";
    at = line.find_first_not_of(separators, end);
  }
  return row;
}

/// What the lines of a folder's files hold. A text such as "1,000,000" looks like points too, so
/// one line cannot tell.
class RowForm {
 public:
  void see(const Row& row) {
    if (row.numbers.empty()) return;
    ++rows_;
    if (row.numbers.size() >= kQuadNumbers + 2) ++long_rows_;
    if (row.has_words || row.numbers.size() % 2 != 0) ++rows_with_text_;
    if (row.is_rectangle()) ++rectangles_;
    if (row.has_offsets()) ++rows_with_offsets_;
  }

  void tell(Source& source, const std::string& folder) const {
    const std::string name = source.root / folder;
    if (has_offsets()) {
      source.notes.push_back(
          fmt::format("The lines of {} are boxes with offsets, as CTW1500's.", name));
    } else if (any_points()) {
      source.notes.push_back(fmt::format("The polygons of {} have any number of points.", name));
    } else {
      source.mended["Lines whose numbers after the fourth point were taken for text"] += long_rows_;
    }
  }

  const char* expected() const {
    if (has_offsets()) return "a box and 14 offsets";
    return has_rectangles() ? "left,top,right,bottom,text" : "x1,y1,x2,y2,x3,y3,x4,y4,text";
  }

  /// Empty if the row has too few.
  Polygon points(const Row& row) const {
    const std::vector<double>& numbers = row.numbers;
    std::size_t count = numbers.size();
    if (has_rectangles() && count >= kRectangleNumbers) {
      return {{numbers[0], numbers[1]},
              {numbers[2], numbers[1]},
              {numbers[2], numbers[3]},
              {numbers[0], numbers[3]}};
    }
    if (count < kQuadNumbers || (has_offsets() && count != kOffsetNumbers)) return {};
    if (!row.has_words && 2 * rows_with_text_ > rows_) --count;
    count = any_points() || has_offsets() ? std::max(count, kQuadNumbers) : kQuadNumbers;
    const Point origin = has_offsets() ? Point{numbers[0], numbers[1]} : Point{};
    Polygon polygon;
    for (std::size_t i = has_offsets() ? kRectangleNumbers + 1 : 1; i < count; i += 2) {
      polygon.push_back({origin.x + numbers[i - 1], origin.y + numbers[i]});
    }
    return polygon;
  }

 private:
  static constexpr Index kLongOneIn = 5;

  bool any_points() const { return long_rows_ * kLongOneIn > rows_ && long_rows_ > 1; }
  bool has_rectangles() const { return 2 * rectangles_ > rows_; }
  bool has_offsets() const { return 2 * rows_with_offsets_ > rows_; }

  Index rows_ = 0;
  Index long_rows_ = 0;
  Index rows_with_text_ = 0;
  Index rectangles_ = 0;
  Index rows_with_offsets_ = 0;
};

void add_rows(Source& source, Annotation& image, const std::string& file, const std::string& text,
              const RowForm& form) {
  for (const auto& [number, line] : lines_of(text)) {
    const std::string where = fmt::format("{}:{}", file, number);
    const Row row = parse_row(line);
    // A spreadsheet's empty row.
    if (row.numbers.empty() && !row.has_words) continue;
    Polygon polygon = form.points(row);
    if (polygon.empty()) {
      throw BadInput("{}: expected {}, and found '{:.80}'", where, form.expected(), line);
    }
    add_text(source, image, std::move(polygon), row.dont_care, where);
  }
}

bool is_total_text(std::string_view text) {
  return trimmed(text, "\n").starts_with("x:") && text.find("[[") != std::string_view::npos;
}

/// `x: [[1 9 9]], y: [[2 2 8]], ornt: [u'h'], transcriptions: [u'OPEN']`
void add_record(Source& source, Annotation& image, const std::string& record,
                const std::string& where) {
  std::size_t at = 0;
  const auto refuse = [&] {
    throw BadInput(
        "{}: expected x: [[...]], y: [[...]] with as many numbers in each, and found '{:.80}'",
        where, record);
  };
  const auto next_numbers = [&] {
    const std::size_t begin = record.find("[[", at);
    at = record.find("]]", begin);
    if (at == std::string::npos) refuse();
    Row row = parse_row(std::string_view(record).substr(begin + 2, at - begin - 2));
    if (row.has_words) refuse();
    return std::move(row.numbers);
  };
  const std::vector<double> across = next_numbers();
  const std::vector<double> down = next_numbers();
  if (across.size() != down.size()) refuse();
  Polygon polygon;
  for (std::size_t i = 0; i < across.size(); ++i) polygon.push_back({across[i], down[i]});
  const bool dont_care = record.find("'#']", at) != std::string::npos ||
                         record.find("'###']", at) != std::string::npos;
  add_text(source, image, std::move(polygon), dont_care, where);
}

/// A long record goes on over several lines.
void add_records(Source& source, Annotation& image, const std::string& file,
                 const std::string& text) {
  std::vector<Line> records;
  for (Line& line : lines_of(text)) {
    std::ranges::replace(line.text, '\t', ' ');
    if (records.empty() || line.text.starts_with("x:")) records.push_back({line.number});
    records.back().text += line.text + ' ';
  }
  for (const auto& [number, record] : records) {
    add_record(source, image, record, fmt::format("{}:{}", file, number));
  }
}

void add_segments(Source& source, Annotation& image, const std::string& path,
                  const std::string& text) {
  XmlFile file(text, path);
  for (const pugi::xml_node box :
       file.root("Annotations", "CTW1500").child("image").children("box")) {
    Polygon polygon = file.points(box, "segs", box.child_value("segs"));
    add_text(source, image, std::move(polygon), std::string_view(box.child_value("label")) == "###",
             file.where(box));
  }
}

std::string read_words_text(const std::filesystem::path& file) {
  return extension_of(file.native()) == ".xml" ? read_small_xml(file) : io::read_text(file);
}

std::vector<AnnotatedImage> read_word_files(Source& source, const std::vector<LabelPair>& pairs) {
  const std::vector<std::string> files = labels_in(pairs);
  std::vector<std::string> texts;
  std::map<std::string, RowForm> forms;
  read_each(source, files, read_words_text, [&](std::size_t i, const std::string& text) {
    RowForm& form = forms[folder_of(files[i])];
    for (const Line& line : lines_of(text)) {
      if (extension_of(files[i]) != ".xml" && !is_total_text(text)) form.see(parse_row(line.text));
    }
    texts.push_back(text);
  });
  for (const auto& [folder, form] : forms) form.tell(source, folder);
  source.mended["Images without a text file, taken to show no text"] +=
      std::ssize(pairs) - std::ssize(files);

  std::vector<AnnotatedImage> images;
  for (auto text = texts.begin(); const auto& [label, origin] : pairs) {
    Annotation& image = images.emplace_back(AnnotatedImage{origin}).annotation;
    if (label.empty()) continue;
    const std::string file = source.root / label;
    if (extension_of(label) == ".xml") {
      add_segments(source, image, file, *text);
    } else if (is_total_text(*text)) {
      add_records(source, image, file, *text);
    } else {
      add_rows(source, image, file, *text, forms.at(folder_of(label)));
    }
    ++text;
  }
  return images;
}

}  // namespace

bool is_icdar(const Glance& file) {
  if (file.extension == ".xml") return file.has("<Annotations") && file.has("<segs>");
  if (file.extension != ".txt" && file.extension != ".csv") return false;
  if (is_total_text(file.text)) return true;
  const bool is_marked = lower_case(name_of(file.path)).starts_with("gt_");
  if (!is_marked && starts_with_yolo_row(file.text, true)) return false;
  const bool names_an_image = is_marked || io::has_image_extension(stem_of(file.path));
  return std::ranges::any_of(first_lines(file.text, kRowsTried), [&](const Line& line) {
    const Row row = parse_row(line.text);
    // DOTA's lines have eight numbers and a class between spaces.
    const bool is_parted = line.text.find_first_of(",;\t") != std::string::npos;
    if (row.numbers.size() >= kQuadNumbers)
      return names_an_image || (is_parted && (file.is_namesake || row.has_words));
    return row.is_rectangle() && line.text.ends_with('"') && (is_marked || file.is_namesake);
  });
}

void read_icdar(Source& source) {
  source.kind = "text";
  AnnotatedSplits splits;
  for (const auto& [split, pairs] : pair_label_files(source, {.has_backgrounds = true})) {
    splits[split] = read_word_files(source, pairs);
  }
  add_text_splits(source, std::move(splits));
}

}  // namespace lockstep::data
