#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "lockstep/data/layouts/source.hpp"

// What the layouts for classification share.

namespace lockstep::data {

struct ListedImage {
  /// Relative to the source's root. A tar file counts as a folder.
  std::string origin;
  Place place;
};

using ImagesByClass = std::map<std::string, std::vector<ListedImage>>;

using ClassSplits = std::map<std::string, ImagesByClass>;

/// Each folder in `folder`, which is relative to the root, is a class. So is each tar file, if
/// `with_archives`. Collective.
ImagesByClass list_classes(Source& source, const std::string& folder, bool with_archives = false);

/// Unless the source has its classes, they are those of "train". Without a "val", "test" takes its
/// place.
void add_class_splits(Source& source, ClassSplits splits);

bool is_tar_name(const std::string& name);

/// Each of the tar files `files` is a class, named after it. Collective.
ImagesByClass list_class_archives(Source& source, const std::vector<std::string>& files);

/// A tar file of a whole split. An image's class is the inner tar file or else the folder that it
/// is in, and "" if there is neither. Collective.
ImagesByClass list_split_archive(Source& source, const std::string& file);

/// Sorts `images` into the classes of `train`, as the text file `labels` says.
ImagesByClass label_images(Source& source, std::vector<ListedImage> images,
                           const ImagesByClass& train, const std::filesystem::path& labels);

}  // namespace lockstep::data
