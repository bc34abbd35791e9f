#pragma once

#include <string>
#include <vector>

#include "lockstep/data/annotation.hpp"
#include "lockstep/data/box_sizes.hpp"

namespace lockstep::data {

/// What `pack` tells of a detection dataset's boxes.
class BoxSurvey {
 public:
  explicit BoxSurvey(std::vector<std::string> class_names);

  void add(const std::string& split, const Annotation& annotation);
  /// Sentences for the user.
  std::vector<std::string> notes() const;
  /// A sentence on how many images show each class.
  std::string describe_images() const;

 private:
  struct Counts {
    Index boxes = 0;
    Index most = 0;
    Index backgrounds = 0;
    Index crowds = 0;
    Index difficult = 0;
    Index empty = 0;
    Index over_the_edge = 0;
    Index turned = 0;
    Index wrong_sizes = 0;
    Index small = 0;
    Index large = 0;
  };

  void add_object(const Object& object, const Annotation& annotation, bool trains);
  std::string describe_anchors(Index count) const;

  std::vector<std::string> class_names_;
  std::vector<Index> by_class_;
  std::vector<Index> images_by_class_;
  /// The first few.
  std::vector<std::string> wrongly_sized_;
  Counts counts_;
  /// The sizes of the training boxes, in an image that is stretched to the usual input size.
  std::vector<BoxSize> sizes_;
};

}  // namespace lockstep::data
