#pragma once

#include <string>
#include <vector>

#include "lockstep/tasks/pictures/sheet.hpp"
#include "lockstep/tasks/predictor.hpp"

// The pictures of `predict` and of reports. Images keep their proportions. A small one is enlarged
// until its text is legible, and none has a side over `most_side`.

namespace lockstep::tasks::pictures {

/// For a model without a threshold of its own: boxes with a lower score are only for the metrics.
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

/// A class's name, or its number if the name is empty or no font of the host can show it.
std::string name_of(std::int32_t label, const std::vector<std::string>& classes);
/// Its polygon, or else the corners of its box.
std::vector<data::Point> outline_of(const PredictedItem& item);

struct Mark {
  std::vector<data::Point> outline;
  Colour colour{};
  /// May be empty.
  std::string tag;
  bool thin = false;
};

/// The image alone.
io::Image plain(const Scene& scene);
/// Later marks lie above earlier ones, and no line crosses a tag.
io::Image with_marks(const Scene& scene, const std::vector<Mark>& marks);
/// Tagged with their classes and, unless they are 0, their scores.
io::Image with_boxes(const Scene& scene, const std::vector<PredictedItem>& items,
                     const std::vector<std::string>& classes);
io::Image with_polygons(const Scene& scene, const std::vector<PredictedItem>& items);
/// The image above a bar for each of the first few classes.
io::Image with_classes(const Scene& scene, const std::vector<PredictedItem>& items,
                       const std::vector<std::string>& classes);

struct Tile {
  io::Image image;
  /// Below the image.
  std::string text;
  Colour frame = kSlate;
};

/// A query, a gap, and its matches.
io::Image side_by_side(const std::vector<Tile>& tiles);

}  // namespace lockstep::tasks::pictures
