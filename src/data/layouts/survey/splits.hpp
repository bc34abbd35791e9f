#pragma once

#include <array>
#include <string>
#include <vector>

#include "data/layouts/survey/label_files.hpp"

// Which split each part of a source is.

namespace lockstep::data {

inline constexpr std::array<const char*, 3> kSplits{"train", "val", "test"};

/// For a file that lists many images: by its own name, or else by its folder's.
SplitPlace split_of_list(Tree& tree, const std::string& file);

/// The split of each part, or "" for one that is left out. Parts that name no split are "train",
/// unless others are. Of two places for one split, that with the plainer name is taken, and equals
/// are refused.
std::vector<std::string> settle_splits(const Source& source, const std::vector<SplitPlace>& parts);

/// The source's lists of images, by split. They are from one folder.
std::map<std::string, std::string> find_split_lists(Source& source);

}  // namespace lockstep::data
