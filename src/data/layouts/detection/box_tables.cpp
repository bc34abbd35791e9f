// Tables with a row for each box.

#include <algorithm>
#include <cmath>

#include "data/layouts/detection/common.hpp"
#include "data/layouts/layouts.hpp"
#include "data/layouts/syntax/table.hpp"

namespace lockstep::data {
namespace {

Object object_in(const Table& table, const CsvRow& row) {
  const auto point = [&](Column x, Column y) {
    return Point{table.coordinate(row, x), table.coordinate(row, y)};
  };
  const Point corner = point(Column::left, Column::top);
  if (table.has(Column::right) && table.has(Column::bottom)) {
    return object_between(corner, point(Column::right, Column::bottom));
  }
  const auto [width, height] = point(Column::box_width, Column::box_height);
  return {.box = {corner.x, corner.y, width, height}, .area = width * height};
}

std::vector<ListEntry> box_entries(const Table& table, NamedClasses& classes) {
  std::vector<ListEntry> entries;
  std::map<std::pair<std::string, std::string>, std::size_t> places;
  for (const CsvRow& row : table.rows()) {
    const std::string& image = table.cell(row, Column::path);
    const auto [place, is_new] =
        places.try_emplace({tidy_path(image), table.split(row)}, entries.size());
    if (is_new) entries.push_back({.image = image, .line = row.line, .split = table.split(row)});
    Annotation& annotation = entries[place->second].annotation;
    const bool has_corners = table.has(Column::right);
    const auto side = [&](Column column) -> Index {
      return table.is_empty(row, column) ? 0 : std::llround(table.coordinate(row, column));
    };
    annotation.width = side(Column::width);
    annotation.height = side(Column::height);
    // A row without a box says that the image shows nothing.
    if (table.is_empty(row, Column::left) && table.is_empty(row, Column::top) &&
        table.is_empty(row, has_corners ? Column::right : Column::box_width)) {
      continue;
    }
    const std::int32_t label = classes.label(table.name(row, Column::label), table.where(row));
    annotation.objects.emplace_back(object_in(table, row)).label = label;
  }
  // So that the order of the images in the table does not matter.
  std::vector<ListEntry> sorted;
  sorted.reserve(entries.size());
  for (const auto& [image, place] : places) sorted.push_back(std::move(entries[place]));
  return sorted;
}

}  // namespace

bool is_box_table(const Glance& file) {
  if (has_word(name_of(file.path), {"submission", "predictions", "prediction"})) return false;
  const std::optional<Header> header = find_header(file.text, file.path);
  return header && header->kind == TableKind::boxes;
}

void read_box_tables(Source& source) {
  NamedClasses classes(source);
  AnnotatedSplits splits =
      read_label_lists(source, [&](const std::string& file, const std::string&) {
        return box_entries(Table(source.root / file, {TableKind::boxes}), classes);
      });
  classes.finish(splits);
  add_detection_splits(source, std::move(splits), Units::pixels);
}

}  // namespace lockstep::data
