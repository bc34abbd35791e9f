#include "data/layouts/survey/splits.hpp"

#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/text.hpp"

#include "data/layouts/survey/matching.hpp"
#include "data/layouts/syntax/table.hpp"

namespace lockstep::data {
namespace {

std::string without_numbers(const std::string& place) {
  std::string rest = lower_case(place);
  std::erase_if(rest,
                [](char c) { return (c >= '0' && c <= '9') || c == '_' || c == '-' || c == ' '; });
  return rest;
}

/// One of them may be held out, under a name or in a language that is not known here.
void join_unnamed(Source& source, const std::vector<SplitPlace>& parts) {
  constexpr std::size_t kPlacesShown = 4;
  std::set<std::string> places;
  for (const SplitPlace& part : parts) {
    if (part.split.empty() && !part.place.empty()) places.insert(part.place);
  }
  if (places.size() < 2) return;
  const std::string& first = *places.begin();
  const auto other = std::ranges::find_if(places, [&](const std::string& place) {
    // PPOCRLabel writes one into each folder that it opens.
    const bool are_batches = name_of(place) == "Label.txt" && name_of(first) == "Label.txt";
    return !are_batches && without_numbers(place) != without_numbers(first);
  });
  if (other != places.end() && !source.is_format_named) {
    throw BadInput(
        "{}: {} and {} name no split, and one may be held out. Call them train, val or test; or to "
        "train on all, use `lockstep pack --format {}`",
        source.root.string(), first, *other, source.format);
  }
  std::vector<std::string> shown(places.begin(), places.end());
  shown.resize(std::min(shown.size(), kPlacesShown));
  source.notes.push_back(spelt_out(
      fmt::format("{} parts name no split, and are joined as train: {}{}.", places.size(),
                  fmt::join(shown, ", "), shown.size() < places.size() ? ", and more" : "")));
}

/// The path up to VOC's ImageSets/, or nothing.
std::optional<std::string> devkit_of(const std::string& list) {
  const std::size_t at = lower_case(list).find("imagesets/");
  return at == std::string::npos ? std::nullopt : std::optional(list.substr(0, at));
}

}  // namespace

SplitPlace split_of_list(Tree& tree, const std::string& file) {
  const SplitName own = split_named(stem_of(file));
  const SplitPlace of_folder = own.split.empty() ? tree.split_of(folder_of(file)) : SplitPlace();
  return of_folder.split.empty() ? SplitPlace{own, file} : of_folder;
}

std::vector<std::string> settle_splits(Source& source, const std::vector<SplitPlace>& parts) {
  std::map<std::string, const SplitPlace*> best;
  for (const SplitPlace& part : parts) {
    const SplitPlace*& known = best[part.split];
    if (known == nullptr || part.rank < known->rank) known = &part;
  }
  if (!best.contains("train")) join_unnamed(source, parts);
  std::vector<std::string> splits;
  for (const SplitPlace& part : parts) {
    const SplitPlace& chosen = *best.at(part.split);
    if (part.split.empty()) {
      splits.emplace_back(best.contains("train") ? "" : "train");
    } else if (part.place == chosen.place || part.rank != chosen.rank) {
      splits.push_back(part.place == chosen.place ? part.split : "");
    } else {
      throw BadInput(
          "{0}: {1} and {2} could both be the split '{3}'. Name one dataset's own folder or "
          "training "
          "file, move the other away, or set data.{3}_annotations in the recipe",
          source.root.string(), chosen.place, part.place, part.split);
    }
  }
  return splits;
}

std::map<std::string, std::string> find_split_lists(Source& source) {
  // Those that pair images with XML files come first, and VOC's Main before its Segmentation.
  const auto rank = [&](const std::string& list) {
    const std::string folder = folder_of(list);
    return std::tuple(
        lower_case(head_and_tail(source.root / list)).find(".xml") == std::string::npos,
        lower_case(name_of(folder)) != "main", parts_of(folder).size());
  };
  std::multimap<std::tuple<bool, bool, std::size_t>, std::string> ranked;
  for (const std::string& list : files_of(source, kSplitList)) ranked.emplace(rank(list), list);
  std::vector<SplitPlace> parts;
  for (const auto& [order, list] : ranked) {
    const SplitPlace part = split_of_list(tree_of(source), list);
    const bool is_first = order == ranked.begin()->first;
    for (const SplitPlace& other : parts) {
      const bool are_apart = devkit_of(list) && devkit_of(other.place)
                                 ? devkit_of(list) != devkit_of(other.place)
                                 : is_first && folder_of(list) != folder_of(other.place);
      if (!are_apart || other.split != part.split) continue;
      throw BadInput(
          "{0}: {1} and {2} could both be the split '{3}'. Name one dataset's own folder, or join "
          "the two in one list and set data.{3}_annotations to it in the recipe",
          source.root.string(), other.place, list, part.split);
    }
    if (is_first) parts.push_back(part);
  }
  const std::vector<std::string> splits = settle_splits(source, parts);
  std::map<std::string, std::string> lists;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!splits[i].empty()) lists[splits[i]] = parts[i].place;
  }
  return lists;
}

std::map<std::string, std::vector<Line>> read_split_file(const Source& source,
                                                         const std::string& file) {
  std::map<std::string, std::vector<Line>> lines;
  if (std::ranges::count(source.survey->forms[std::string(kSplitList)], file) > 0) {
    lines[split_named(stem_of(file)).split] = lines_of(io::read_text(source.root / file));
    return lines;
  }
  const Table table(source.root / file,
                    {TableKind::splits, TableKind::classes, TableKind::one_hot});
  if (!table.has(Column::split)) return lines;
  for (const CsvRow& row : table.rows()) {
    lines[table.split(row)].push_back({row.line, table.cell(row, Column::path)});
  }
  return lines;
}

std::vector<std::string> ListedSplits::splits_of(Source& source, const std::string& image) const {
  std::vector<std::string> splits;
  for (auto [entry, last] = by_image.equal_range(image); entry != last; ++entry) {
    if (std::ranges::count(splits, entry->second) == 0) splits.push_back(entry->second);
  }
  if (splits.empty() && !lists_train) return {"train"};
  if (splits.empty()) source.unused[image] = "Images in no list";
  return splits;
}

std::optional<ListedSplits> read_listed_splits(Source& source) {
  std::vector<std::string> files = files_of(source, kSplitTable);
  if (files.size() > 1) {
    throw BadInput("{}: {} and {} both give splits. Move one of them away", source.root.string(),
                   files[0], files[1]);
  }
  if (files.empty()) {
    for (const auto& [split, list] : find_split_lists(source)) files.push_back(list);
  }
  // A table that the folders were chosen over still says which images are held out.
  if (files.empty() && source.format == "folders" && source.is_format_named) {
    for (const std::string& file : files_of(source, "classes")) {
      const auto header = find_header(head_and_tail(source.root / file), file);
      if (header && header->place(Column::split)) files.push_back(file);
    }
  }
  if (files.empty()) return std::nullopt;
  ListedSplits listed;
  for (const std::string& file : files) {
    source.files.push_back(file);
    for (const auto& [split, lines] : read_split_file(source, file)) {
      listed.lists_train = listed.lists_train || split == "train";
      std::vector<std::string> names(lines.size());
      std::ranges::transform(lines, names.begin(), &Line::text);
      const std::vector<std::string> images = find_images(source, {file}, names);
      for (std::size_t i = 0; i < images.size(); ++i) {
        listed.by_image.emplace(images[i], split);
        if (!images[i].empty()) continue;
        source.faults.push_back(fmt::format("{}:{}: there is no image {:.300}",
                                            (source.root / file).string(), lines[i].number,
                                            names[i]));
      }
    }
  }
  return listed;
}

}  // namespace lockstep::data
