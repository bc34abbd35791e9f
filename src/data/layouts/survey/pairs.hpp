#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lockstep/data/layouts/source.hpp"

// Datasets with a label file for each image.

namespace lockstep::data {

struct LabelPair {
  /// Empty for an image that shows nothing.
  std::string label;
  std::string image;
};

using PairsBySplit = std::map<std::string, std::vector<LabelPair>>;

struct Pairing {
  /// Whether the format gives no file to an image that shows nothing.
  bool has_backgrounds = false;
  /// If set, gives the image that a label file states. Its own name counts first, since the one
  /// inside outlives any renaming.
  std::function<std::string(const std::string& label)> stated_image;
};

/// Pairs the files of the source's format with their images, and deals them to the splits: as the
/// recipe, the source's lists or its folders say. Collective.
PairsBySplit pair_label_files(Source& source, const Pairing& how);

/// The first file of `folder` that a reader claims, or "".
std::string first_label_in(Source& source, const std::string& folder);

/// The label files, without the empty ones.
std::vector<std::string> labels_in(const std::vector<LabelPair>& pairs);

}  // namespace lockstep::data
