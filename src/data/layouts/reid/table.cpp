// One's own re-identification data: a table of path, identity, camera and perhaps split.

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <utility>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/text.hpp"

#include "data/layouts/csv.hpp"
#include "data/layouts/layouts.hpp"
#include "data/layouts/reid/common.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

enum Column { path_column, identity_column, camera_column, split_column, column_count };

/// The names of each column, the most telling first. Only letters count.
constexpr std::array<std::string_view, column_count> kColumnNames{
    " path imagepath imgpath filepath file filename imagename image img ",
    " identity pid personid vehicleid person vehicle label id ", " camera cameraid camid cam ",
    " split subset set "};
/// The header must be this near the top.
constexpr std::size_t kHeadBytes = 4096;

/// Lower case, and without whatever else is in ASCII or in a byte-order mark.
std::string letters_of(const std::string& text) {
  std::string letters = lower_case(text);
  std::erase_if(letters, [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); });
  return letters;
}

struct Header {
  char separator = ',';
  CsvRow row;
  std::array<std::optional<std::size_t>, column_count> places;

  std::string name(Column column) const { return letters_of(row.cells[*places[column]]); }

  /// A table of path and label alone is one for classification.
  bool is_of_reid_images() const {
    if (!places[path_column]) return false;
    return places[camera_column] ||
           (places[identity_column] && name(identity_column) == "identity");
  }
};

std::optional<std::size_t> find_column(const CsvRow& row, std::string_view names) {
  const auto rank = [&](const std::string& cell) {
    return names.find(" " + letters_of(cell) + " ");
  };
  const auto best = std::ranges::min_element(row.cells, {}, rank);
  if (rank(*best) == std::string_view::npos) return std::nullopt;
  return best - row.cells.begin();
}

std::optional<Header> find_header(std::string_view text) {
  for (const char separator : {',', ';', '\t', '|'}) {
    for (const CsvRow& row : parse_csv(text.substr(0, kHeadBytes), separator)) {
      Header header{separator, row};
      for (int column = 0; column < column_count; ++column) {
        header.places[column] = find_column(row, kColumnNames[column]);
      }
      if (header.is_of_reid_images()) return header;
    }
  }
  return std::nullopt;
}

/// "train", "query", "gallery" or "test"; empty for any other word.
std::string split_named(const std::string& text) {
  const std::string name = letters_of(text);
  if (name == "train" || name == "training") return "train";
  if (name == "query" || name == "probe") return "query";
  if (name == "test" || name == "val" || name == "valid" || name == "validation") return "test";
  return name == "gallery" ? name : "";
}

void check_columns(const Header& header, const std::string& where) {
  for (int column = 0; column < column_count; ++column) {
    if (header.places[column]) {
      const std::string name = header.name(static_cast<Column>(column));
      if (std::ranges::count(header.row.cells, name, letters_of) == 1) continue;
      throw BadInput("{}: two columns are called {}; rename one", where, name);
    }
    if (column == split_column) continue;
    const std::string_view names = kColumnNames[column];
    throw BadInput(
        "{}: there is no column {}. The table needs path, identity and camera; it has {}", where,
        names.substr(1, names.find(' ', 1) - 1), fmt::join(header.row.cells, ", "));
  }
}

/// Any text names an identity or a camera, but these would make one of many.
std::string name_in(const std::string& cell, const std::string& where) {
  constexpr std::array<std::string_view, 9> kGaps{"nan", "na",  "n/a",      "null", "none",
                                                  "-",   "inf", "infinity", "?"};
  const std::string lower = lower_case(cell);
  const bool error = cell.starts_with('#') && cell.find_first_of("!?/") != std::string::npos;
  if (error || std::ranges::count(kGaps, lower) > 0) {
    throw BadInput("{}: '{}' stands for a missing value; fill it in, or remove the row", where,
                   cell);
  }
  if (lower.find("e+") != std::string::npos &&
      lower.find_first_not_of("0123456789.,e+") == std::string::npos) {
    throw BadInput("{}: '{}' may have been rounded by a spreadsheet; write it in full", where,
                   cell);
  }
  return identity_named(cell);
}

/// Gathers the rows of a dataset's tables.
class TableReader {
 public:
  explicit TableReader(Source& source) : source_(&source) {}

  /// `table` is relative to the root. Without a split column, its rows are of `split`.
  void read(const fs::path& table, const std::string& split) {
    const fs::path file = source_->root / table;
    const auto where = [&](const CsvRow& row) {
      return fmt::format("{}:{}", file.string(), row.line);
    };
    const std::string text = io::read_text(file);
    const std::optional<Header> header = find_header(text);
    if (!header) throw BadInput("{} has no header of path, identity and camera", file.string());
    check_columns(*header, where(header->row));
    source_->files.push_back(table);
    const std::size_t before = entries_.size();
    for (const CsvRow& row : parse_csv(text, header->separator)) {
      const bool comment =
          row.cells[0].starts_with('#') && row.cells.size() < header->row.cells.size();
      if (row.line <= header->row.line || row.cells == header->row.cells || comment) continue;
      add(entry_of(row, *header, where(row), split), table.parent_path());
    }
    if (entries_.size() == before && source_->faults.empty()) {
      throw BadInput("{} lists no image under its header", file.string());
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

  static Entry entry_of(const CsvRow& row, const Header& header, const std::string& where,
                        const std::string& split) {
    if (!row.complete) throw BadInput("{}: a quote opens here and never closes", where);
    const std::size_t width = header.row.cells.size();
    for (std::size_t i = width; i < row.cells.size(); ++i) {
      if (row.cells[i].empty()) continue;
      throw BadInput("{}: {} cells under {} headings; put quotes around a cell that holds '{}'",
                     where, row.cells.size(), width, header.separator);
    }
    const auto cell = [&](Column column) {
      const std::size_t place = *header.places[column];
      if (place < row.cells.size() && !row.cells[place].empty()) return row.cells[place];
      throw BadInput("{}: nothing is under {}; fill it in, or remove the row", where,
                     header.row.cells[place]);
    };
    Entry entry{where, portable_path(cell(path_column)), name_in(cell(identity_column), where),
                name_in(cell(camera_column), where), split};
    if (!header.places[split_column]) return entry;
    entry.split = split_named(cell(split_column));
    if (!entry.split.empty()) return entry;
    throw BadInput("{}: the split '{}' is none of train, query, gallery and test", where,
                   cell(split_column));
  }

  void add(Entry entry, const fs::path& folder) {
    entry.path = (folder / fs::path(entry.path).lexically_normal()).string();
    source_->files.push_back(entry.path);
    source_->pack_ranks->advance();
    if (std::error_code ignored; !fs::is_regular_file(source_->root / entry.path, ignored)) {
      source_->faults.push_back(
          fmt::format("{}: there is no file {}; paths start from the table's folder", entry.where,
                      (source_->root / entry.path).string()));
      return;
    }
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

std::vector<std::string> tables_in(const fs::path& folder) {
  std::vector<std::string> names = list_folder(folder).files;
  std::erase_if(names, [&](const std::string& name) { return !is_reid_table(folder / name); });
  return names;
}

TableReader read_rows(Source& source, const fs::path& place) {
  TableReader reader(source);
  const fs::path full = source.root / place;
  if (!fs::is_directory(full)) {
    reader.read(place, "");
    return reader;
  }
  const std::vector<std::string> names = tables_in(full);
  for (const std::string& name : names) {
    const std::string split = names.size() > 1 ? split_named(fs::path(name).stem()) : "";
    if (names.size() > 1 && split.empty()) {
      throw BadInput(
          "{} has several tables of images: {}. Name one of them instead of the folder, or call "
          "them train.csv, query.csv and gallery.csv",
          full.string(), fmt::join(names, ", "));
    }
    reader.read(place / name, split);
  }
  return reader;
}

}  // namespace

bool is_reid_table(const fs::path& file) {
  const std::string extension = lower_case(file.extension());
  if (extension != ".csv" && extension != ".tsv") return false;
  // The bare bytes, so that a table in a wrong encoding is still found, and then refused for that.
  std::string head;
  try {
    const io::InputFile input(file);
    head.resize(std::min<std::uint64_t>(input.size(), kHeadBytes));
    input.read(0, std::as_writable_bytes(std::span(head)));
  } catch (const BadInput&) {
    return false;
  }
  std::erase(head, '\0');
  std::ranges::replace(head, '\r', '\n');
  return find_header(head).has_value();
}

bool has_reid_tables(const fs::path& folder) {
  return !tables_in(folder).empty();
}

ReidSplits read_tables(Source& source, const ReidRequest& request) {
  const TableReader reader = read_rows(source, request.folder);
  if (request.train) check_tested_identities(source, reader.uses(true), reader.uses(false));
  std::map<std::string, ReidImages> rows = reader.images();
  ReidSplits splits{rows["train"], rows["query"], rows["gallery"]};
  ReidImages test = rows["test"];
  if (splits.gallery.empty() && !splits.query.empty()) std::swap(splits.gallery, test);
  if (ReidImages& unassigned = rows[""]; !request.train && !unassigned.empty()) {
    test = unassigned;
  } else if (!unassigned.empty()) {
    // Even if this dataset is not tested now: a later evaluation must not meet trained identities.
    test = hold_out_identities(unassigned);
    splits.train = unassigned;
    splits.unsplit = !request.combine_all;
    source.notes.emplace_back(
        test.empty() ? "The table has no split column, and too few identities that two cameras "
                       "have seen for any to be held out."
                     : "The table has no split column, so about 1 in 5 of the identities is held "
                       "out, each chosen by its own name.");
  }
  if (!test.empty()) {
    const auto [query, gallery] = choose_queries(test);
    for (const Index image : query) splits.query.push_back(test[image]);
    for (const Index image : gallery) splits.gallery.push_back(test[image]);
    source.notes.emplace_back(
        "The queries are one image for each test identity and camera, drawn with a fixed seed.");
  }
  if (request.combine_all) {
    std::ranges::copy(splits.query, std::back_inserter(splits.train));
    std::ranges::copy(splits.gallery, std::back_inserter(splits.train));
  }
  return splits;
}

}  // namespace lockstep::data
