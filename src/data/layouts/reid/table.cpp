// One's own re-identification data: a table of path and identity, and perhaps camera and split.

#include "data/layouts/syntax/table.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/data/layouts/listing.hpp"

#include "data/layouts/layouts.hpp"
#include "data/layouts/reid/common.hpp"
#include "data/layouts/survey/matching.hpp"
#include "data/layouts/syntax/lines.hpp"

namespace lockstep::data {
namespace {

/// Gathers the rows of a dataset's tables.
class TableReader {
 public:
  explicit TableReader(Source& source) : source_(&source) {}

  /// `file` is relative to the root. Without a split column, its rows are of `split`.
  void read(const std::string& file, const std::string& split) {
    const Table table(source_->root / file, {TableKind::identities});
    source_->files.push_back(file);
    std::map<std::string, std::vector<Entry>> by_split;
    for (const CsvRow& row : table.rows()) {
      Entry entry = entry_of(table, row, split);
      by_split[entry.split].push_back(std::move(entry));
    }
    for (auto& [name, entries] : by_split) {
      std::vector<std::string> paths(entries.size());
      std::ranges::transform(entries, paths.begin(), &Entry::path);
      paths = find_images(*source_, {.path = file, .split = split_named(name).split}, paths);
      for (std::size_t i = 0; i < paths.size(); ++i) add(std::move(entries[i]), paths[i]);
    }
  }

  /// By split, each in the order of the paths, so that the order of the rows does not matter.
  std::map<std::string, ReidImages> images() const {
    refuse_lookalikes("identities", first_rows(&Entry::identity));
    refuse_lookalikes("cameras", first_rows(&Entry::camera));
    const std::map<std::string, std::int32_t> cameras = number_cameras();
    std::map<std::string, ReidImages> splits;
    for (const auto& [key, entry] : entries_) {
      splits[entry.split].push_back({entry.path, entry.identity, cameras.at(entry.camera)});
    }
    for (auto& [name, images] : splits) drop_junk(*source_, images);
    return splits;
  }

  /// The identities seen in "train" if `trained`, and else those in all other splits.
  std::vector<IdentityUse> uses(bool trained) const {
    std::vector<IdentityUse> found;
    for (const auto& [key, entry] : entries_) {
      if ((entry.split == "train") != trained || entry.identity == "-1") continue;
      found.push_back({entry.identity, entry.where});
    }
    return found;
  }

 private:
  struct Entry {
    std::string where;
    std::string path;
    std::string identity;
    std::string camera;
    std::string split;
  };

  static Entry entry_of(const Table& table, const CsvRow& row, const std::string& split) {
    Entry entry{table.where(row), table.cell(row, Column::path),
                identity_named(table.name(row, Column::identity)),
                table.has(Column::camera) ? identity_named(table.name(row, Column::camera)) : "0",
                split};
    if (!table.has(Column::split)) return entry;
    entry.split = reid_split_named(table.cell(row, Column::split));
    if (!entry.split.empty()) return entry;
    throw BadInput("{}: the split '{}' is none of train, query, gallery and test", entry.where,
                   table.cell(row, Column::split));
  }

  /// `image` is the file that the entry's path means, if there is one.
  void add(Entry entry, const std::string& image) {
    if (image.empty()) {
      source_->faults.push_back(fmt::format("{}: there is no file {:.300} in {}", entry.where,
                                            entry.path, source_->root.string()));
      return;
    }
    source_->files.push_back(entry.path = image);
    const auto [earlier, added] = entries_.emplace(std::pair(entry.split, entry.path), entry);
    if (added) return;
    if (earlier->second.identity != entry.identity || earlier->second.camera != entry.camera) {
      throw BadInput("{}: {} has another identity or camera at {}; remove one of the rows",
                     entry.where, entry.path, earlier->second.where);
    }
    ++source_->mended["Repeated rows left out"];
  }

  /// Where each name in a column is used.
  std::map<std::string, std::string> first_rows(std::string Entry::* column) const {
    std::map<std::string, std::string> rows;
    for (const auto& [key, entry] : entries_) rows.try_emplace(entry.*column, entry.where);
    return rows;
  }

  /// The cameras' own numbers if all names are numbers, and otherwise their places when sorted.
  std::map<std::string, std::int32_t> number_cameras() const {
    std::map<std::string, std::int32_t> cameras;
    for (const auto& [key, entry] : entries_) cameras[entry.camera] = 0;
    std::vector<std::string> words;
    for (const auto& [name, ignored] : cameras) {
      const std::optional<Index> number = whole_number(name);
      if (!number || !std::in_range<std::int32_t>(*number)) words.push_back(name);
    }
    const bool numbered = words.empty();
    if (!numbered && words.size() < cameras.size()) {
      source_->notes.push_back(fmt::format(
          "Some cameras are numbers, but '{}' is none, and counts as another camera.", words[0]));
    }
    std::int32_t place = 0;
    for (auto& [name, number] : cameras) {
      number = numbered ? static_cast<std::int32_t>(*whole_number(name)) : ++place;
    }
    return cameras;
  }

  Source* source_;
  /// By split and path.
  std::map<std::pair<std::string, std::string>, Entry> entries_;
};

std::vector<std::string> tables_in(Tree& tree, const std::string& folder) {
  std::vector<std::string> names;
  for (const std::string& name : tree.listing(folder).files) {
    // Thousands of tables are each of one image.
    constexpr std::size_t kMostTried = 64;
    if (extension_of(name) == ".csv" || extension_of(name) == ".tsv") names.push_back(name);
    if (names.size() > kMostTried) return {};
  }
  std::erase_if(
      names, [&](const std::string& name) { return !is_reid_table(tree.root() / folder / name); });
  return names;
}

TableReader read_rows(Source& source, const std::string& place) {
  TableReader reader(source);
  const std::filesystem::path full = source.root / place;
  if (!std::filesystem::is_directory(full)) {
    reader.read(place, "");
    return reader;
  }
  const std::vector<std::string> names = tables_in(tree_of(source), place);
  for (const std::string& name : names) {
    const std::string split = names.size() > 1 ? reid_split_named(stem_of(name)) : "";
    if (names.size() > 1 && split.empty()) {
      throw BadInput(
          "{} has several tables of images: {}. Name one of them instead of the folder, or call "
          "them train.csv, query.csv and gallery.csv",
          full.string(), fmt::join(names, ", "));
    }
    reader.read(joined(place, name), split);
  }
  return reader;
}

}  // namespace

bool is_reid_table(const std::filesystem::path& file) {
  const std::string extension = extension_of(file.native());
  if (extension != ".csv" && extension != ".tsv") return false;
  const std::optional<Header> header = find_header(head_and_tail(file), file);
  return header && header->kind == TableKind::identities;
}

bool has_reid_tables(Tree& tree, const std::string& folder) {
  return !tables_in(tree, folder).empty();
}

ReidSplits read_tables(Source& source, const ReidRequest& request) {
  const TableReader reader = read_rows(source, request.folder);
  if (request.train) check_tested_identities(source, reader.uses(true), reader.uses(false));
  return complete_splits(source, request, reader.images());
}

}  // namespace lockstep::data
