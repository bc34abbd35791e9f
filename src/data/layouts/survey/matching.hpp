#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/data/layouts/source.hpp"

// Which image a label means.

namespace lockstep::data {

/// What names some images.
struct Asker {
  /// A file that lists them, or a folder of files that are named after them.
  std::string path;
  bool is_folder = false;
  /// The split whose images are meant, or empty.
  std::string split;
  /// The folder of the images, if the user has named it.
  std::optional<std::string> images;
  /// Where paths may start, besides the asker's folder and the root.
  std::vector<std::string> bases;
};

/// The image for each of `names`, which are paths as written, or "" if there is none. A path that
/// leads nowhere as it stands is matched by its end, never to a mask or to another split's
/// namesake. Throws BadInput if two folders fit equally. It may walk.
std::vector<std::string> find_images(Source& source, const Asker& asker,
                                     const std::vector<std::string>& names);

}  // namespace lockstep::data
