#pragma once

#include <string>
#include <vector>

#include "lockstep/tasks/pictures/sheet.hpp"
#include "lockstep/tasks/predictor.hpp"

// The pictures of `predict` and of reports. Images keep their proportions. A small one is enlarged
// until its text is legible, and none has a side over `most_side`.

namespace lockstep::tasks::pictures {

/// Boxes with a lower score are only for the metrics, and are left out unless asked for.
inline constexpr float kLeastBoxScore = 0.25F;

/// An image that is decoded no larger than it will be drawn.
struct Scene {
  io::Image image;
  /// What the items' places count.
  data::ImageSize whole;
  Index most_side = 0;
  /// If not 0, letters and lines are sized for a part of the image with this side.
  Index viewed_side = 0;
};

Scene scene_of(const Images& images, Index index, Index most_side);
Scene scene_of(io::Image image, Index most_side);

/// The image alone.
io::Image plain(const Scene& scene);
/// Tagged with their classes and, unless they are 0, their scores.
io::Image with_boxes(const Scene& scene, const std::vector<PredictedItem>& items,
                     const std::vector<std::string>& classes);
io::Image with_polygons(const Scene& scene, const std::vector<PredictedItem>& items);
/// The image above a bar for each of the first few classes.
io::Image with_classes(const Scene& scene, const std::vector<PredictedItem>& items,
                       const std::vector<std::string>& classes);

struct Tile {
  io::Image image;
  /// ASCII, below the image.
  std::string text;
  Colour frame = kSlate;
};

/// A query, a gap, and its matches.
io::Image side_by_side(const std::vector<Tile>& tiles);

}  // namespace lockstep::tasks::pictures
