#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "data/layouts/survey/label_files.hpp"
#include "data/layouts/syntax/lines.hpp"

// Which split each part of a source is.

namespace lockstep::data {

inline constexpr std::array<const char*, 3> kSplits{"train", "val", "test"};

/// For a file that lists many images: by its own name, or else by its folder's.
SplitPlace split_of_list(Tree& tree, const std::string& file);

/// The split of each part, or "" for one that is left out. Parts that name no split are "train",
/// unless others are; several such places are refused, unless they plainly belong together. Of two
/// places for one split, that with the plainer name is taken, and equals are refused.
std::vector<std::string> settle_splits(Source& source, const std::vector<SplitPlace>& parts);

/// The source's lists of images, by split. Those of two datasets are refused.
std::map<std::string, std::string> find_split_lists(Source& source);

/// The images that a list or a table of splits names, as written, by split.
std::map<std::string, std::vector<Line>> read_split_file(const Source& source,
                                                         const std::string& file);

/// What the source's lists and tables of splits say.
struct ListedSplits {
  std::multimap<std::string, std::string> by_image;
  bool lists_train = false;

  /// Without a list for training, the images that no list names are for that.
  std::vector<std::string> splits_of(Source& source, const std::string& image) const;
};

/// Nothing if it has none. Collective.
std::optional<ListedSplits> read_listed_splits(Source& source);

}  // namespace lockstep::data
