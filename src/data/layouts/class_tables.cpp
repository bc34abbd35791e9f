// Tables that give each image's class: in one column, or with a column of ones for each class.

#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/io/image.hpp"

#include "data/layouts/classes.hpp"
#include "data/layouts/layouts.hpp"
#include "data/layouts/survey/class_lists.hpp"
#include "data/layouts/syntax/lines.hpp"
#include "data/layouts/syntax/table.hpp"

namespace lockstep::data {
namespace {

class ClassTableReader {
 public:
  explicit ClassTableReader(Source& source) : source_(&source) {}

  void run() {
    const auto read = [&](const std::string& file, const std::string&) { return entries_of(file); };
    ClassSplits splits;
    for (const auto& [split, images] : read_label_lists(*source_, read)) {
      std::map<std::string, std::int32_t> labels;
      for (const auto& [origin, annotation] : images) {
        const std::int32_t label = annotation.objects.front().label;
        if (const std::int32_t known = labels.emplace(origin, label).first->second;
            known != label) {
          throw BadInput(
              "{} has the classes '{:.100}' and '{:.100}', but an image can have only one. Remove "
              "one of its rows",
              (source_->root / origin).string(), names_[known], names_[label]);
        }
      }
      for (const auto& [origin, label] : labels) splits[split][names_[label]].push_back({origin});
    }
    std::erase_if(splits, [](const auto& split) { return split.second.empty(); });
    if (splits.empty()) return;
    refuse_lookalikes("classes", first_uses_);
    name_classes(splits);
    add_class_splits(*source_, std::move(splits));
  }

 private:
  /// Without a training split, the classes are those of the images that are scored.
  void name_classes(const ClassSplits& splits) const {
    std::set<std::string> used;
    for (const auto& [split, classes] : splits) {
      if (split != "train" && splits.contains("train")) continue;
      for (const auto& [name, images] : classes) used.insert(name);
    }
    for (const std::string& name : listed_) {
      if (used.erase(name) > 0) source_->class_names.push_back(name);
    }
    std::vector<std::string> rest(used.begin(), used.end());
    std::ranges::stable_sort(rest, {}, whole_number);
    std::ranges::move(rest, std::back_inserter(source_->class_names));
  }

  std::vector<ListEntry> entries_of(const std::string& file) {
    const Table table(source_->root / file, {TableKind::classes, TableKind::one_hot});
    const bool is_one_hot = table.header().kind == TableKind::one_hot;
    if (table.header().is_class_guessed) source_->survey->has_guessed_classes = true;
    const bool is_numbered =
        !is_one_hot && std::ranges::all_of(table.rows(), [&](const CsvRow& row) {
          return whole_number(table.name(row, Column::label)).has_value();
        });
    const std::optional<ClassList> list = is_numbered ? numbering_for(file) : std::nullopt;
    std::vector<ListEntry> entries;
    for (const CsvRow& row : table.rows()) {
      const std::optional<std::string> name =
          is_one_hot ? flagged_class(table, row) : stated_class(table, row, list);
      if (!name) continue;
      const auto [label, is_new] =
          labels_.try_emplace(*name, static_cast<std::int32_t>(names_.size()));
      if (is_new) {
        names_.push_back(*name);
        first_uses_[*name] = fmt::format("'{:.100}' in {}", *name, table.where(row));
      }
      ListEntry& entry = entries.emplace_back(ListEntry{table.cell(row, Column::path), row.line});
      entry.annotation.objects.push_back({.label = label->second});
      entry.split = table.split(row);
    }
    constexpr std::size_t kFewClasses = 20;
    if (names_.size() > kFewClasses && !is_numbered && rows_ == 0 &&
        10 * names_.size() > 9 * entries.size()) {
      throw BadInput("{} gives nearly every image a text of its own, so these are no classes",
                     (source_->root / file).string());
    }
    rows_ += entries.size();
    return entries;
  }

  /// PaddleClas puts its number before each name.
  std::optional<ClassList> numbering_for(const std::string& file) {
    std::optional<ClassList> list = class_list_for(*source_, folder_of(file), folder_of(file));
    for (std::size_t i = 0; list && i < list->names.size(); ++i) {
      std::string& name = list->names[i];
      const std::size_t gap = name.find_first_of(" \t");
      if (gap != std::string::npos && whole_number(name.substr(0, gap)) == static_cast<Index>(i)) {
        name = std::string(trimmed(name.substr(gap)));
      }
      listed_.push_back(name);
    }
    return list;
  }

  static std::string stated_class(const Table& table, const CsvRow& row,
                                  const std::optional<ClassList>& list) {
    const std::string& cell = table.name(row, Column::label);
    const std::optional<Index> number = whole_number(cell);
    if (!number && parse_number(cell)) {
      throw BadInput("{}: {:.40} is a measure, and no class", table.where(row), cell);
    }
    if (!list) return number ? std::to_string(*number) : cell;
    if (*number >= 0 && *number < std::ssize(list->names)) return list->names[*number];
    throw BadInput("{}: the class is {}, but {} numbers them from 0 to {}", table.where(row),
                   *number, list->file, list->names.size() - 1);
  }

  std::optional<std::string> flagged_class(const Table& table, const CsvRow& row) const {
    const Header& header = table.header();
    std::vector<std::string> names;
    for (std::size_t i = 0; i < std::min(row.cells.size(), header.row.cells.size()); ++i) {
      if (i == header.place(Column::path) || i == header.place(Column::split)) continue;
      if (parse_number(row.cells[i]) == 0) continue;
      if (parse_number(row.cells[i]) != 1) {
        throw BadInput("{}: '{:.40}' is under {}, where 0 or 1 belongs", table.where(row),
                       row.cells[i], header.row.cells[i]);
      }
      names.push_back(header.row.cells[i]);
    }
    if (names.size() == 1) return names.front();
    source_->faults.push_back(fmt::format("{}: {:.200} has {} classes, and must have one",
                                          table.where(row), table.cell(row, Column::path),
                                          names.size()));
    return std::nullopt;
  }

  Source* source_;
  /// The classes as they were met, and back.
  std::vector<std::string> names_;
  std::map<std::string, std::int32_t> labels_;
  std::map<std::string, std::string> first_uses_;
  /// The names of the lists that numbers count in, in their order.
  std::vector<std::string> listed_;
  std::size_t rows_ = 0;
};

}  // namespace

bool is_class_table(const Glance& file) {
  // Kaggle's sample_submission.csv gives its test images a class too.
  if (file.is_namesake ||
      has_word(name_of(file.path), {"submission", "predictions", "prediction"})) {
    return false;
  }
  const std::optional<Header> header = find_header(file.text, file.path);
  if (!header || (header->kind != TableKind::classes && header->kind != TableKind::one_hot))
    return false;
  if (!header->is_written) return true;
  // A column such as `id` may be of anything.
  const std::size_t path = *header->place(Column::path);
  return std::ranges::any_of(parse_csv(file.text, header->separator), [&](const CsvRow& row) {
    return path < row.cells.size() && (io::has_image_extension(row.cells[path]) ||
                                       has_image_named(*file.source, row.cells[path]));
  });
}

void read_class_tables(Source& source) {
  ClassTableReader(source).run();
}

}  // namespace lockstep::data
