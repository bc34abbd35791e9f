#include "data/layouts/survey/splits.hpp"

#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"

#include "data/layouts/syntax/lines.hpp"

namespace lockstep::data {

SplitPlace split_of_list(Tree& tree, const std::string& file) {
  const SplitName own = split_named(stem_of(file));
  return own.split.empty() ? tree.split_of(folder_of(file)) : SplitPlace{own, file};
}

std::vector<std::string> settle_splits(const Source& source, const std::vector<SplitPlace>& parts) {
  std::map<std::string, const SplitPlace*> best;
  for (const SplitPlace& part : parts) {
    const SplitPlace*& known = best[part.split];
    if (known == nullptr || part.rank < known->rank) known = &part;
  }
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
    if (order == ranked.begin()->first) parts.push_back(split_of_list(tree_of(source), list));
  }
  const std::vector<std::string> splits = settle_splits(source, parts);
  std::map<std::string, std::string> lists;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!splits[i].empty()) lists[splits[i]] = parts[i].place;
  }
  return lists;
}

}  // namespace lockstep::data
