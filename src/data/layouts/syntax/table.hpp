#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "data/layouts/syntax/csv.hpp"

// Tables with a row for each image or box.

namespace lockstep::data {

enum class Column {
  path,
  split,
  identity,
  camera,
  label,
  left,
  top,
  right,
  bottom,
  box_width,
  box_height,
  width,
  height,
  count
};

enum class TableKind { identities, boxes, classes, one_hot, splits };

struct Header {
  TableKind kind = TableKind::classes;
  char separator = ',';
  CsvRow row;
  /// If not, `row` is made up, and has the line before the first image's.
  bool is_written = true;
  /// Whether no heading says that the column of classes is one.
  bool is_class_guessed = false;
  /// The columns whose cells name splits, if no heading says which is meant.
  std::vector<std::size_t> guessed_splits;
  std::array<std::optional<std::size_t>, static_cast<std::size_t>(Column::count)> places;

  const std::optional<std::size_t>& place(Column column) const {
    return places[static_cast<std::size_t>(column)];
  }
  /// All but the paths, the splits, and the row numbers that pandas writes first.
  bool may_hold_classes(std::size_t column) const;
};

/// 1, 0 or -1, as a number or as True or False.
std::optional<int> parse_flag(const std::string& cell);

/// `text` is the start of the table in `file`.
std::optional<Header> find_header(std::string_view text, const std::string& file);

/// Whether the table places things by columns `x` and `y`, which may be a corner or a centre.
bool has_bare_coordinates(std::string_view text, const std::string& file);

/// Names the columns that keep a table with columns of flags from being read. Empty for any other
/// text.
std::string fault_of_flag_table(std::string_view text);

/// Whatever is amiss throws BadInput, with its line.
class Table {
 public:
  /// It must be of one of the `kinds`.
  Table(std::filesystem::path file, std::initializer_list<TableKind> kinds);

  const Header& header() const { return header_; }
  bool has(Column column) const { return header_.place(column).has_value(); }
  /// Those with data. There is at least one.
  const std::vector<CsvRow>& rows() const { return rows_; }

  /// "FILE:LINE".
  std::string where(const CsvRow& row) const;
  bool is_empty(const CsvRow& row, Column column) const;
  const std::string& cell(const CsvRow& row, Column column) const;
  /// A cell that names a class, an identity or a camera, and is no spreadsheet's placeholder.
  const std::string& name(const CsvRow& row, Column column) const;
  /// The names under `label2`, `label3` and so on. Beside a heading without a number, these count
  /// only if an image may have `several` classes.
  std::vector<std::string> further_labels(const CsvRow& row, bool several) const;
  double coordinate(const CsvRow& row, Column column) const;
  /// "train", "val" or "test"; empty if the table has no such column.
  std::string split(const CsvRow& row) const;

 private:
  void check_name(const CsvRow& row, const std::string& text, Column column) const;
  void check_header() const;
  void check_row(const CsvRow& row) const;
  void spell_out_flags();

  std::filesystem::path file_;
  Header header_;
  std::vector<CsvRow> rows_;
};

}  // namespace lockstep::data
