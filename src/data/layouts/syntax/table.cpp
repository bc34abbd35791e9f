#include "data/layouts/syntax/table.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <utility>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/io/image.hpp"
#include "lockstep/io/text.hpp"

#include "data/layouts/survey/names.hpp"
#include "data/layouts/syntax/lines.hpp"

namespace lockstep::data {
namespace {

/// The names of each column, the most telling first. Only letters and digits count.
constexpr std::array<std::string_view, static_cast<std::size_t>(Column::count)> kColumnNames{
    " path imagepath imgpath filepath filepaths file filename fname imagename image img imageid "
    "imageindex ",
    " split subset set isvalid isval isvalidation istest istrain istraining ",
    " identity pid personid vehicleid person vehicle label id ",
    " camera cameraid camid cam ",
    " classname labelname categoryname class label labels category classid categoryid target "
    "species breed diagnosis findinglabels ",
    " xmin x1 left xtl bboxx ",
    " ymin y1 top ytl bboxy ",
    " xmax x2 right xbr ",
    " ymax y2 bottom ybr ",
    " bboxwidth bboxw w ",
    " bboxheight bboxh h ",
    " imagewidth imgwidth width ",
    " imageheight imgheight height "};
/// A table with one of these places things in its images, so it is none of classes alone.
constexpr std::string_view kPlaceNames =
    " x y w h xmin x1 left bboxx bbox box boxes xcenter cx points polygon segmentation "
    "regionshapeattributes ";
/// The header must be this near the top.
constexpr std::size_t kHeadBytes = 4096;

/// Lower case, and without whatever else is in ASCII or in a byte-order mark.
std::string letters_of(const std::string& text) {
  std::string letters = lower_case(text);
  std::erase_if(letters, [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); });
  return letters;
}

std::optional<std::size_t> find_column(const CsvRow& row, std::string_view names) {
  const auto rank = [&](const std::string& cell) {
    return names.find(" " + letters_of(cell) + " ");
  };
  const auto best = std::ranges::min_element(row.cells, {}, rank);
  if (rank(*best) == std::string_view::npos) return std::nullopt;
  return best - row.cells.begin();
}

std::optional<std::size_t>& place_in(Header& header, Column column) {
  return header.places[static_cast<std::size_t>(column)];
}

Header with_columns(char separator, const CsvRow& row) {
  Header header{.separator = separator, .row = row};
  std::ranges::transform(kColumnNames, header.places.begin(),
                         [&](std::string_view names) { return find_column(row, names); });
  return header;
}

/// The headings of the columns beside the paths and splits, by whether most of their cells are
/// flags.
struct FlagColumns {
  std::vector<std::string> flags;
  std::vector<std::string> others;

  FlagColumns(const Header& header, std::span<const CsvRow> rows) {
    for (std::size_t i = 0; i < header.row.cells.size(); ++i) {
      if (!header.may_hold_classes(i)) continue;
      const Index count = std::ranges::count_if(rows, [&](const CsvRow& row) {
        return i < row.cells.size() && parse_flag(row.cells[i]).has_value();
      });
      (2 * count > std::ssize(rows) ? flags : others).push_back(header.row.cells[i]);
    }
  }
};

/// Spreadsheets may end each row with a separator.
CsvRow without_empty_end(CsvRow row) {
  while (row.cells.size() > 1 && row.cells.back().empty()) row.cells.pop_back();
  return row;
}

/// Whether its cells all name splits, or most do and name several.
bool column_names_splits(std::span<const CsvRow> rows, std::size_t column) {
  constexpr std::size_t kMostValues = 16;
  std::map<std::string_view, Index> values;
  for (const CsvRow& row : rows) {
    if (column < row.cells.size() && !row.cells[column].empty()) ++values[row.cells[column]];
    if (values.size() > kMostValues) return false;
  }
  std::set<std::string> splits;
  Index named = 0;
  Index others = 0;
  for (const auto& [value, count] : values) {
    const bool is_path = value.find_first_of("./\\") != std::string_view::npos;
    const std::string split =
        has_word(value, {"query", "gallery"}) ? "test" : split_named(value).split;
    (is_path || split.empty() ? others : named) += count;
    if (!is_path && !split.empty()) splits.insert(split);
  }
  return named > others && (others == 0 || splits.size() > 1);
}

/// By all `rows`, since a table is often sorted by split or by class.
void guess_split_column(Header& header, std::span<const CsvRow> rows) {
  while (!rows.empty() && rows.front().line <= header.row.line) rows = rows.subspan(1);
  for (std::size_t i = 0; i < header.row.cells.size(); ++i) {
    if (std::ranges::count(header.places, std::optional(i)) == 0 && column_names_splits(rows, i)) {
      header.guessed_splits.push_back(i);
      place_in(header, Column::split) = i;
    }
  }
}

/// Whether there are columns for a box. Beside one corner alone, `width` is the box's.
bool settle_box_columns(Header& header) {
  const auto has = [&](Column column) { return header.place(column).has_value(); };
  if (!has(Column::left) || !has(Column::top)) return false;
  if (!has(Column::right) && !has(Column::box_width)) {
    std::swap(place_in(header, Column::box_width), place_in(header, Column::width));
    std::swap(place_in(header, Column::box_height), place_in(header, Column::height));
  }
  return (has(Column::right) && has(Column::bottom)) ||
         (has(Column::box_width) && has(Column::box_height));
}

/// `rows` follow the header.
std::optional<TableKind> settle_kind(Header& header, std::span<const CsvRow> rows) {
  const auto has = [&](Column column) { return header.place(column).has_value(); };
  if (has(Column::path) && has(Column::label) && settle_box_columns(header))
    return TableKind::boxes;
  // A table of path and label alone is one of classes.
  if (has(Column::path) &&
      (has(Column::camera) || find_column(header.row, " identity ") ||
       (!has(Column::label) && find_column(header.row, " pid personid vehicleid ")))) {
    return TableKind::identities;
  }
  if (!has(Column::path)) place_in(header, Column::path) = find_column(header.row, " id ");
  if (!has(Column::path) || find_column(header.row, kPlaceNames)) return std::nullopt;
  std::vector<std::size_t> others;
  for (std::size_t i = 0; i < header.row.cells.size(); ++i) {
    if (header.may_hold_classes(i)) others.push_back(i);
  }
  if (others.empty() && has(Column::split)) return TableKind::splits;
  if (others.size() > 1 && !has(Column::label)) {
    if (FlagColumns(header, rows).others.empty()) return TableKind::one_hot;
    place_in(header, Column::label) = find_column(header.row, " label1 class1 tag1 ");
  }
  header.is_class_guessed = !has(Column::label);
  if (others.size() == 1) place_in(header, Column::label) = others[0];
  return has(Column::label) ? std::optional(TableKind::classes) : std::nullopt;
}

/// With a space as the separator, only the last one of a line counts, since paths may hold some.
std::vector<CsvRow> rows_of(std::string_view text, char separator) {
  if (separator != ' ') return parse_csv(text, separator);
  std::vector<CsvRow> rows;
  for (const auto& [number, line] : lines_of(text)) {
    const std::size_t gap = std::min(line.find_last_of(" \t"), line.size());
    rows.push_back(
        {number,
         {std::string(trimmed(line.substr(0, gap))), std::string(trimmed(line.substr(gap)))}});
  }
  return rows;
}

/// PaddleX's `IMAGE NUMBER`, and Keras RetinaNet's `IMAGE,x1,y1,x2,y2,CLASS`.
std::optional<Header> header_for_bare(const CsvRow& row, char separator, bool is_spreadsheet) {
  const std::vector<std::string>& cells = row.cells;
  if (!io::has_image_extension(cells.front())) return std::nullopt;
  const auto is_number = [](const std::string& cell) { return parse_number(cell).has_value(); };
  if (cells.size() == 6 && std::all_of(&cells[1], &cells[5], is_number) && !is_number(cells[5])) {
    Header header = with_columns(separator, {0, {"path", "xmin", "ymin", "xmax", "ymax", "class"}});
    header.kind = TableKind::boxes;
    return header;
  }
  if (cells.size() != 2 || cells[1].empty() || io::has_image_extension(cells[1]))
    return std::nullopt;
  if (!whole_number(cells[1]) && (!is_spreadsheet || separator == ' ')) return std::nullopt;
  return with_columns(separator, {0, {"path", "class"}});
}

std::optional<Header> written_header(std::string_view whole) {
  const std::string_view text = whole.substr(0, kHeadBytes);
  for (const char separator : {',', ';', '\t', '|'}) {
    const std::vector<CsvRow> rows = parse_csv(text, separator);
    std::vector<CsvRow> all_rows;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      Header header = with_columns(separator, without_empty_end(rows[i]));
      if (!header.place(Column::split) &&
          (header.place(Column::path) || find_column(header.row, " id "))) {
        if (all_rows.empty()) all_rows = parse_csv(whole, separator);
        guess_split_column(header, all_rows);
      }
      const std::optional<TableKind> kind = settle_kind(header, std::span(rows).subspan(i + 1));
      if (!kind) continue;
      header.kind = *kind;
      return header;
    }
  }
  return std::nullopt;
}

/// Without a heading, it is one of splits if it names them, and else one of classes.
void guess_second_column(Header& header, std::string_view whole) {
  header.is_class_guessed = true;
  if (!column_names_splits(rows_of(whole, header.separator), 1)) return;
  header.kind = TableKind::splits;
  std::swap(place_in(header, Column::split), place_in(header, Column::label));
}

std::optional<Header> made_up_header(std::string_view whole, bool is_spreadsheet) {
  const std::string_view text = whole.substr(0, kHeadBytes);
  for (const char separator : {',', ';', '\t', ' '}) {
    const std::vector<CsvRow> rows = rows_of(text, separator);
    const auto first = std::ranges::find_if(
        rows, [](const CsvRow& row) { return io::has_image_extension(row.cells[0]); });
    for (const CsvRow& row : std::span(first, rows.end())) {
      std::optional<Header> header =
          header_for_bare(without_empty_end(row), separator, is_spreadsheet);
      if (!header || (header->kind == TableKind::classes && &row != &*first)) continue;
      // Titles may come first; but under unknown headings, four numbers could be any box.
      if (header->kind == TableKind::boxes && first != rows.begin() &&
          without_empty_end(first[-1]).cells.size() > 2)
        break;
      header->row.line = first->line - 1;
      header->is_written = false;
      if (header->kind == TableKind::classes) guess_second_column(*header, whole);
      return header;
    }
  }
  return std::nullopt;
}

}  // namespace

bool Header::may_hold_classes(std::size_t column) const {
  const bool numbers_rows =
      column == 0 && (row.cells[0].empty() || letters_of(row.cells[0]) == "unnamed0");
  return !numbers_rows && column != place(Column::path) && column != place(Column::split);
}

std::optional<int> parse_flag(const std::string& cell) {
  const std::string word = lower_case(cell);
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  const std::optional<double> number = parse_number(cell);
  if (!number || (*number != 0 && std::abs(*number) != 1)) return std::nullopt;
  return static_cast<int>(*number);
}

std::optional<Header> find_header(std::string_view text, const std::string& file) {
  const bool is_spreadsheet = extension_of(file) == ".csv" || extension_of(file) == ".tsv";
  const bool is_list = extension_of(file) == ".txt" &&
                       (!split_named(stem_of(file)).split.empty() ||
                        has_word(stem_of(file), {"label", "labels", "list", "annotations"}));
  if (!is_spreadsheet && !is_list) return std::nullopt;
  const std::optional<Header> written = written_header(text);
  return written ? written : made_up_header(text, is_spreadsheet);
}

bool has_bare_coordinates(std::string_view text, const std::string& file) {
  if (extension_of(file) != ".csv" && extension_of(file) != ".tsv") return false;
  for (const char separator : {',', ';', '\t', '|'}) {
    for (const CsvRow& row : parse_csv(text.substr(0, kHeadBytes), separator)) {
      if (find_column(row, kColumnNames.front()) && find_column(row, " x ") &&
          find_column(row, " y ")) {
        return true;
      }
    }
  }
  return false;
}

std::string fault_of_flag_table(std::string_view text) {
  for (const char separator : {',', ';', '\t', '|'}) {
    const std::vector<CsvRow> rows = parse_csv(text.substr(0, kHeadBytes), separator);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      Header header = with_columns(separator, without_empty_end(rows[i]));
      std::optional<std::size_t>& path = place_in(header, Column::path);
      if (!path) path = find_column(header.row, " id ");
      if (!path) continue;
      if (!header.place(Column::split)) guess_split_column(header, rows);
      const FlagColumns columns(header, std::span(rows).subspan(i + 1));
      if (columns.flags.empty() || columns.others.empty()) continue;
      return fmt::format(
          "beside its columns of flags it has '{}', with other values than 0 and 1. Each column "
          "but "
          "the path and the split must be a class, so remove any other",
          fmt::join(columns.others, "', '"));
    }
  }
  return {};
}

Table::Table(std::filesystem::path file, std::initializer_list<TableKind> kinds)
    : file_(std::move(file)) {
  const std::string text = io::read_text(file_);
  const std::optional<Header> header = find_header(text, file_.filename());
  if (!header || std::ranges::count(kinds, header->kind) == 0) {
    throw BadInput("{} has no header with columns for the images and their labels", file_.string());
  }
  header_ = *header;
  check_header();
  rows_ = rows_of(text, header_.separator);
  std::erase_if(rows_, [&](const CsvRow& row) {
    const bool comment = row.cells[0].starts_with('#') &&
                         (row.cells.size() < header_.row.cells.size() || header_.separator == ' ');
    return row.line <= header_.row.line || without_empty_end(row).cells == header_.row.cells ||
           comment;
  });
  if (rows_.empty()) throw BadInput("{} lists no image under its header", file_.string());
  for (const CsvRow& row : rows_) check_row(row);
  if (has(Column::split)) spell_out_flags();
}

/// As under fastai's `is_valid`.
void Table::spell_out_flags() {
  const std::size_t place = *header_.place(Column::split);
  const std::string& heading = header_.row.cells[place];
  if (!header_.guessed_splits.empty() || !letters_of(heading).starts_with("is")) return;
  const std::string flagged = split_named(letters_of(heading).substr(2)).split;
  std::size_t held_out = 0;
  for (CsvRow& row : rows_) {
    const std::string flag = lower_case(cell(row, Column::split));
    const bool is_set = flag == "true" || flag == "yes" || parse_number(flag) == 1;
    if (!is_set && flag != "false" && flag != "no" && parse_number(flag) != 0) {
      throw BadInput("{}: '{:.40}' is under {}, where True or False belongs", where(row), flag,
                     heading);
    }
    const char* const other = flagged == "train" ? "test" : "train";
    row.cells[place] = is_set ? flagged : other;
    if (row.cells[place] == "val") ++held_out;
  }
  if (2 * held_out <= rows_.size()) return;
  throw BadInput(
      "{}: most rows are marked {}, which may mean sound ones or those for validation. Rename the "
      "column, or write train and val under the heading split",
      where(header_.row), heading);
}

void Table::check_header() const {
  if (const std::vector<std::size_t>& splits = header_.guessed_splits; splits.size() > 1) {
    throw BadInput("{}: the columns {:.40} and {:.40} both name splits. Call the one to use split",
                   where(header_.row), header_.row.cells[splits[0]], header_.row.cells[splits[1]]);
  }
  for (const std::optional<std::size_t>& place : header_.places) {
    const std::string name = place ? letters_of(header_.row.cells[*place]) : "";
    if (name.empty() || std::ranges::count(header_.row.cells, name, letters_of) == 1) continue;
    throw BadInput("{}: two columns are called {}; rename one", where(header_.row), name);
  }
  if (header_.kind != TableKind::identities || has(Column::identity)) return;
  throw BadInput("{}: there is no column identity. The table needs path and identity; it has {}",
                 where(header_.row), fmt::join(header_.row.cells, ", "));
}

void Table::check_row(const CsvRow& row) const {
  if (!row.complete) throw BadInput("{}: a quote opens here and never closes", where(row));
  const std::size_t width = header_.row.cells.size();
  for (std::size_t i = width; i < row.cells.size(); ++i) {
    if (row.cells[i].empty()) continue;
    throw BadInput("{}: {} cells under {} headings; put quotes around a cell that holds '{}'",
                   where(row), row.cells.size(), width, header_.separator);
  }
}

std::string Table::where(const CsvRow& row) const {
  return fmt::format("{}:{}", file_.string(), row.line);
}

bool Table::is_empty(const CsvRow& row, Column column) const {
  const std::size_t place = header_.place(column).value_or(row.cells.size());
  return place >= row.cells.size() || row.cells[place].empty();
}

const std::string& Table::cell(const CsvRow& row, Column column) const {
  const std::size_t place = *header_.place(column);
  if (!is_empty(row, column)) return row.cells[place];
  throw BadInput("{}: nothing is under {}; fill it in, or remove the row", where(row),
                 header_.row.cells[place]);
}

const std::string& Table::name(const CsvRow& row, Column column) const {
  check_name(row, cell(row, column), column);
  return cell(row, column);
}

std::vector<std::string> Table::further_labels(const CsvRow& row, bool several) const {
  const std::vector<std::string>& headings = header_.row.cells;
  const auto stem = [&](std::size_t i) {
    const std::string letters = letters_of(headings[i]);
    return letters.substr(0, letters.find_last_not_of("0123456789") + 1);
  };
  const std::size_t first = *header_.place(Column::label);
  std::vector<std::string> names;
  if (stem(first).empty() || (!several && stem(first) == letters_of(headings[first]))) return names;
  for (std::size_t i = 0; i < std::min(row.cells.size(), headings.size()); ++i) {
    if (i == first || row.cells[i].empty() || stem(i) != stem(first)) continue;
    check_name(row, row.cells[i], Column::label);
    names.push_back(row.cells[i]);
  }
  return names;
}

void Table::check_name(const CsvRow& row, const std::string& text, Column column) const {
  constexpr std::array<std::string_view, 9> kGaps{"nan", "n/a", "null",     "-",   "inf",
                                                  "?",   "na",  "infinity", "none"};
  const std::string lower = lower_case(text);
  if (column == Column::label && std::ranges::any_of(text, [](unsigned char letter) {
        return letter < ' ' && letter != '\t';
      })) {
    throw BadInput("{}: this class's name has control characters; remove them", where(row));
  }
  const bool error = text.starts_with('#') && text.find_first_of("!?/") != std::string::npos;
  // Images may well be of the class "none".
  if (error ||
      (std::ranges::count(kGaps, lower) > 0 && (column != Column::label || lower != "none"))) {
    throw BadInput("{}: '{}' stands for a missing value; fill it in, or remove the row", where(row),
                   text);
  }
  if (lower.find("e+") != std::string::npos &&
      lower.find_first_not_of("0123456789.,e+") == std::string::npos) {
    throw BadInput("{}: '{}' may have been rounded by a spreadsheet; write it in full", where(row),
                   text);
  }
}

double Table::coordinate(const CsvRow& row, Column column) const {
  const std::optional<double> number = parse_number(cell(row, column));
  if (number && std::abs(*number) <= kLargestCoordinate) return *number;
  throw BadInput("{}: '{:.40}' is under {}, where a number of pixels belongs", where(row),
                 cell(row, column), header_.row.cells[*header_.place(column)]);
}

std::string Table::split(const CsvRow& row) const {
  if (!has(Column::split)) return {};
  std::string named = split_named(cell(row, Column::split)).split;
  const SplitName own = split_named(stem_of(file_.native()));
  // In val.csv, such a column may say where the images once were.
  if (!header_.guessed_splits.empty() && !own.split.empty() && own.split != "train" &&
      named == "train") {
    throw BadInput(
        "{}: the file's name says {}, and its column {:.40} says train. Call the column split, or "
        "remove it",
        where(row), own.split, header_.row.cells[header_.guessed_splits.front()]);
  }
  if (!named.empty()) return named;
  throw BadInput(
      "{}: the split '{:.40}' is none of train, val and test. Mend it, or remove the column",
      where(row), cell(row, Column::split));
}

}  // namespace lockstep::data
