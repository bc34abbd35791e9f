#pragma once

#include <vector>

#include "lockstep/tasks/predictor.hpp"

// Small objects in a large image: the model looks at overlapping tiles, and at the whole image for
// whatever is too large for them.

namespace lockstep::tasks {

struct Tiling {
  /// Of a square tile, in the image's pixels.
  Index side = 0;
  /// The least share of the side that neighbours have in common, below 1.
  double overlap = 0.25;
};

/// The parts of an image that the model is shown: tiles row by row, and last the whole. An image
/// that fits in one tile has only the whole.
std::vector<data::Rectangle> views_of(data::ImageSize image, const Tiling& tiling);

/// One item for each object. `found` has the boxes or polygons of each of `views_of`, in that
/// view's own pixels.
std::vector<PredictedItem> merge_views(data::ImageSize image, const Tiling& tiling,
                                       std::vector<std::vector<PredictedItem>> found);

/// As Predictor::predict, for boxes or polygons. It asks for each image once. The views of all the
/// images share chunks, so the last bits depend on how a list is cut.
std::vector<Prediction> predict_in_tiles(const Predictor& predictor, Evaluator& evaluator,
                                         const Images& images, float min_score,
                                         const Tiling& tiling);

}  // namespace lockstep::tasks
