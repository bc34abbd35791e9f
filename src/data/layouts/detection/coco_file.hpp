#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "lockstep/data/annotation.hpp"

namespace lockstep::data {

/// What detection needs of a COCO file, as it stands there. Ids are JSON text.
struct CocoFile {
  struct Category {
    std::string id;
    std::string name;
    /// The supercategory.
    std::string parent;
  };

  struct Image {
    /// Without objects.
    Annotation annotation;
    Index line = 0;
  };

  struct Entry {
    /// Without a label.
    Object object;
    std::string image;
    std::string category;
    Index line = 0;
  };

  std::vector<Category> categories;
  std::vector<Image> images;
  /// Not a vector, so that it can give its memory to the images as they take its objects.
  std::deque<Entry> entries;
  Index entries_without_box = 0;
};

/// Streams the file, so memory follows what is kept and not the masks. `advance` is called often.
/// Throws BadInput.
CocoFile read_coco_file(const std::filesystem::path& file, const std::function<void()>& advance);

}  // namespace lockstep::data
