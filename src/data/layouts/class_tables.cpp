// Tables that give each image's classes: in one column, or with a column of flags for each class.

#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/io/image.hpp"

#include "data/layouts/classes.hpp"
#include "data/layouts/layouts.hpp"
#include "data/layouts/survey/class_lists.hpp"
#include "data/layouts/survey/splits.hpp"
#include "data/layouts/syntax/lines.hpp"
#include "data/layouts/syntax/name_lists.hpp"
#include "data/layouts/syntax/table.hpp"

namespace lockstep::data {
namespace {

constexpr const char* kMultiLabelHint =
    "To give images several classes or none, add --set model.multi_label=true, or --multi-label to "
    "`pack` or `inspect`";
constexpr std::size_t kMostClassesOfAnImage = 256;

using Names = std::vector<std::string>;

std::set<std::string> distinct_cells(const Table& table, Column column) {
  std::set<std::string> cells;
  for (const CsvRow& row : table.rows()) {
    if (!table.is_empty(row, column)) cells.insert(table.name(row, column));
  }
  return cells;
}

class ClassTableReader {
 public:
  explicit ClassTableReader(Source& source) : source_(&source) {}

  void run() {
    const auto read = [&](const std::string& file, const std::string&) { return entries_of(file); };
    const AnnotatedSplits listed = read_label_lists(*source_, read);
    source_->wants_multi_label ? add_with_several_classes(listed) : add_with_one_class(listed);
  }

 private:
  void add_with_one_class(const AnnotatedSplits& listed) {
    ClassSplits splits;
    for (const auto& [split, images] : listed) {
      std::map<std::string, std::int32_t> labels;
      for (const auto& [origin, annotation] : images) {
        const std::int32_t label = annotation.objects.front().label;
        if (const std::int32_t known = labels.emplace(origin, label).first->second;
            known != label) {
          throw BadInput(
              "{} has the classes '{:.100}' and '{:.100}', but an image can have only one. Remove "
              "one of its rows. {}",
              (source_->root / origin).string(), names_[known], names_[label], kMultiLabelHint);
        }
      }
      for (const auto& [origin, label] : labels) splits[split][names_[label]].push_back({origin});
    }
    std::erase_if(splits, [](const auto& split) { return split.second.empty(); });
    if (splits.empty()) return;
    refuse_lookalikes("classes", first_uses_);
    name_classes(listed);
    add_class_splits(*source_, std::move(splits));
  }

  /// An image has the classes of all its rows.
  void add_with_several_classes(const AnnotatedSplits& listed) {
    refuse_lookalikes("classes", first_uses_);
    name_classes(listed);
    std::map<std::string_view, std::int32_t> labels;
    for (const std::string& name : source_->class_names) {
      labels.emplace(name, static_cast<std::int32_t>(labels.size()));
    }
    std::map<std::string, std::map<std::string, std::set<std::int32_t>>> splits;
    std::size_t most = 1;
    for (const auto& [split, images] : listed) {
      for (const auto& [origin, annotation] : images) {
        std::set<std::int32_t>& own = splits[split][origin];
        for (const Object& object : annotation.objects) {
          const auto label = labels.find(names_[object.label]);
          if (label == labels.end()) {
            throw BadInput("{}: its class '{}' is not among the {} classes of the training images",
                           (source_->root / origin).string(), names_[object.label], labels.size());
          }
          own.insert(label->second);
        }
        most = std::max(most, own.size());
        if (most <= kMostClassesOfAnImage) continue;
        throw BadInput("{} has more than {} classes, which is the most for an image",
                       (source_->root / origin).string(), kMostClassesOfAnImage);
      }
    }
    if (splits.empty()) return;
    if (labels.empty()) throw BadInput("no image in {} has a class", source_->root.string());
    source_->kind = "classify";
    source_->variant = "several classes";
    source_->val_is_test = !splits.contains("val") && splits.contains("test");
    if (source_->val_is_test) std::swap(splits["val"], splits["test"]);
    for (const char* name : kSplits) add_split_of_sets(name, splits[name], most);
  }

  void add_split_of_sets(const std::string& name,
                         const std::map<std::string, std::set<std::int32_t>>& images,
                         std::size_t columns) const {
    if (images.empty()) return;
    SourceSplit& split = source_->splits.emplace_back(SourceSplit{name});
    for (const auto& [origin, own] : images) {
      source_->files.push_back(origin);
      split.origins.push_back(origin);
      auto label = own.begin();
      for (std::size_t i = 0; i < columns; ++i) {
        split.columns[class_column(i)].push_back(label == own.end() ? -1 : *label++);
      }
    }
  }

  /// Without a training split, the classes are those of the images that are scored.
  void name_classes(const AnnotatedSplits& splits) const {
    const bool has_train = splits.contains("train") && !splits.at("train").empty();
    std::set<std::string> used;
    for (const auto& [split, images] : splits) {
      if (split != "train" && has_train) continue;
      for (const AnnotatedImage& image : images) {
        for (const Object& object : image.annotation.objects) used.insert(names_[object.label]);
      }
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
    const std::set<std::string> cells = distinct_cells(table, Column::label);
    const char mark = list_mark(cells).value_or(' ');
    flag_mark_ = ListSigns(cells, mark).are_flags ? std::optional(mark) : std::nullopt;
    if (!flag_mark_) {
      source_->wants_multi_label ? choose_separator(table, cells) : refuse_lists(file, cells);
    }
    const bool is_numbered =
        !is_one_hot && std::ranges::all_of(cells, [&](const std::string& cell) {
          return std::ranges::all_of(names_of(cell), [](const std::string& name) {
            return whole_number(name).has_value();
          });
        });
    const std::optional<ClassList> list = is_numbered ? numbering_for(file) : std::nullopt;
    std::vector<ListEntry> entries;
    for (const CsvRow& row : table.rows()) {
      const Names names =
          is_one_hot ? flagged_classes(table, row) : stated_classes(table, row, list);
      if (names.size() != 1 && !source_->wants_multi_label) {
        source_->faults.push_back(fmt::format("{}: {:.200} has {} classes, and must have one. {}",
                                              table.where(row), table.cell(row, Column::path),
                                              names.size(), kMultiLabelHint));
        continue;
      }
      ListEntry& entry = entries.emplace_back(ListEntry{table.cell(row, Column::path), row.line});
      entry.split = table.split(row);
      for (const std::string& name : names) {
        const auto [label, is_new] =
            labels_.try_emplace(name, static_cast<std::int32_t>(names_.size()));
        if (is_new) {
          names_.push_back(name);
          first_uses_[name] = fmt::format("'{:.100}' in {}", name, table.where(row));
        }
        entry.annotation.objects.push_back({.label = label->second});
      }
    }
    constexpr std::size_t kFewClasses = 20;
    if (names_.size() > kFewClasses && !is_numbered && !is_one_hot && rows_ == 0 &&
        10 * names_.size() > 9 * entries.size()) {
      throw BadInput("{} gives nearly every image a text of its own, so these are no classes",
                     (source_->root / file).string());
    }
    rows_ += entries.size();
    return entries;
  }

  /// Lists would otherwise pass for a class each. Names such as "ace of spades" combine too, but
  /// have one length.
  void refuse_lists(const std::string& file, const std::set<std::string>& cells) const {
    const ListSigns signs(cells, list_mark(cells).value_or(' '));
    if (source_->is_format_named || !signs.combines || (!signs.recurs && signs.lengths < 3)) return;
    throw BadInput(
        "{} seems to list several classes in a cell, such as '{:.100}'. {}. If each cell is one "
        "class, use `lockstep pack --format classes`",
        (source_->root / file).string(), signs.longest, kMultiLabelHint);
  }

  /// A space may also be part of a name. What one table shows holds for the later ones.
  void choose_separator(const Table& table, const std::set<std::string>& cells) {
    if (separator_.value_or(' ') == ' ' && list_mark(cells)) separator_ = list_mark(cells);
    if (separator_ || cells.empty()) return;
    std::map<std::string_view, std::string_view> by_image;
    for (const CsvRow& row : table.rows()) {
      if (table.is_empty(row, Column::label)) continue;
      const std::string& cell = table.cell(row, Column::label);
      // An image with a row for each class needs no lists.
      if (by_image.emplace(table.cell(row, Column::path), cell).first->second != cell) {
        separator_ = '\0';
        return;
      }
    }
    const ListSigns signs(cells, ' ');
    if (signs.longest.empty()) return;
    if (!signs.are_numbers && !signs.combines && !signs.recurs) {
      throw BadInput(
          "{}: '{:.100}' may be one class or several. Put | between the classes of a cell, or "
          "after a cell's only one",
          table.where(table.header().row), signs.longest);
    }
    separator_ = ' ';
  }

  Names names_of(const std::string& cell) const {
    if (flag_mark_) {
      Names numbers;
      for (std::size_t i = 0; const std::string& flag : names_in_cell(cell, *flag_mark_)) {
        if (parse_flag(flag) == 1) numbers.push_back(std::to_string(i));
        ++i;
      }
      return numbers;
    }
    return source_->wants_multi_label ? names_in_cell(cell, separator_.value_or('\0'))
                                      : Names{cell};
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

  Names stated_classes(const Table& table, const CsvRow& row,
                       const std::optional<ClassList>& list) const {
    Names names;
    if (!source_->wants_multi_label || !table.is_empty(row, Column::label)) {
      names = names_of(table.name(row, Column::label));
    }
    for (const std::string& cell : table.further_labels(row, source_->wants_multi_label)) {
      std::ranges::move(names_of(cell), std::back_inserter(names));
    }
    for (std::string& name : names) name = stated_class(table, row, name, list);
    return names;
  }

  static std::string stated_class(const Table& table, const CsvRow& row, const std::string& cell,
                                  const std::optional<ClassList>& list) {
    const std::optional<Index> number = whole_number(cell);
    if (!number && parse_number(cell)) {
      throw BadInput("{}: {:.40} is a measure, and no class", table.where(row), cell);
    }
    if (!list || !number) return number ? std::to_string(*number) : cell;
    if (*number >= 0 && *number < std::ssize(list->names)) return list->names[*number];
    throw BadInput("{}: the class is {}, but {} numbers them from 0 to {}", table.where(row),
                   *number, list->file, list->names.size() - 1);
  }

  /// CelebA has -1 for an absent class. Beside 0, as in CheXpert, it stands for a doubt.
  Names flagged_classes(const Table& table, const CsvRow& row) {
    const Header& header = table.header();
    Names names;
    for (std::size_t i = 0; i < std::min(row.cells.size(), header.row.cells.size()); ++i) {
      if (!header.may_hold_classes(i)) continue;
      const std::optional<int> flag = parse_flag(row.cells[i]);
      if (flag == 1) {
        names.push_back(header.row.cells[i]);
        continue;
      }
      if (!absent_flag_) absent_flag_ = flag;
      if (flag && flag == absent_flag_) continue;
      throw BadInput("{}: '{:.40}' is under {}, where {} or 1 belongs", table.where(row),
                     row.cells[i], header.row.cells[i], absent_flag_.value_or(0));
    }
    return names;
  }

  Source* source_;
  /// The classes as they were met, and back.
  std::vector<std::string> names_;
  std::map<std::string, std::int32_t> labels_;
  std::map<std::string, std::string> first_uses_;
  /// The names of the lists that numbers count in, in their order.
  std::vector<std::string> listed_;
  std::size_t rows_ = 0;
  /// Between the names in a cell, once a table has shown it.
  std::optional<char> separator_;
  /// Between the flags in a cell, if the present table has vectors of them.
  std::optional<char> flag_mark_;
  std::optional<int> absent_flag_;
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
