#pragma once

#include <span>
#include <vector>

#include "tasks/text/geometry.hpp"

namespace lockstep::tasks::text {

/// More than an image can have.
inline constexpr Index kAllContours = 1'000'000'000;

struct DetectionOptions {
  /// Pixels with a higher probability are text.
  float threshold = 0.3F;
  /// The least mean probability in a detection.
  double min_score = 0.7;
  /// A core grows by this times its area over its perimeter.
  double unclip = 1.5;
  Index most_contours = kAllContours;
  /// Follow curved text, instead of fitting rectangles.
  bool polygons = false;
  /// Thicken the text by a pixel before tracing it.
  bool dilate = false;
};

struct Detection {
  /// In whole pixels of the source image. A rectangle runs clockwise from its top left corner.
  Polygon polygon;
  double score = 0;
};

/// The text in a probability map of `size`, which shows all of an image of size `source`.
std::vector<Detection> find_text(std::span<const float> map, ImageSize size, ImageSize source,
                                 const DetectionOptions& options);

}  // namespace lockstep::tasks::text
