#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lockstep/data/layouts/source.hpp"

// Datasets whose label files each list many images.

namespace lockstep::data {

// Why a file is not read. Images that only it labels are then left over.
inline constexpr const char* kLessPlainList =
    "Label files that are named after no split, or less plainly than another";
inline constexpr const char* kOtherCocoList = "COCO files besides instances*";

struct AnnotatedImage {
  std::string origin;
  Annotation annotation;
};

using AnnotatedSplits = std::map<std::string, std::vector<AnnotatedImage>>;

struct ListEntry {
  /// The image's path, as written.
  std::string image;
  /// 0 if it is not known.
  Index line = 0;
  Annotation annotation;
  /// Empty unless the entry states its own.
  std::string split;
};

using ListReader =
    std::function<std::vector<ListEntry>(const std::string& file, const std::string& split)>;

/// Reads the files of the source's format, those for training first, finds their images and deals
/// these to the splits. Collective.
AnnotatedSplits read_label_lists(Source& source, const ListReader& read);

}  // namespace lockstep::data
