#pragma once

#include <vector>

#include "lockstep/tasks/pictures/drawings.hpp"

#include "run/predict/predicting.hpp"

namespace lockstep::run {

/// The longer side of an image in its picture is at most this.
Index most_drawn_side(const Predicting& predicting);
/// `size` in proportion, with no side over `most_side`.
data::ImageSize at_most(data::ImageSize size, Index most_side);
/// A copy of `image` at that size, so that it need not be kept whole or decoded again.
io::Image shrunk(const io::Image& image, data::ImageSize size);

/// For every kind of output but features. `image` has the size `whole`, or is shrunk from it.
io::Image annotate(const Predicting& predicting, io::Image image, data::ImageSize whole,
                   const std::vector<tasks::PredictedItem>& items);

}  // namespace lockstep::run
