#pragma once

#include <span>

#include "lockstep/base/random.hpp"
#include "lockstep/data/image/warp.hpp"

#include "tasks/detect/inputs.hpp"

/// Darknet's `blur` and `gaussian_noise`, for one image's `part` of a canvas.
namespace lockstep::tasks::darknet {

/// With a `size` of 1, blurs all but the truths strongly. Any other is the side of a window for the
/// whole part, which is held to an eighth of the shortest side of a truth.
void blur(const data::Canvas& canvas, const data::Rectangle& part, Index size,
          std::span<const detect::Truth> truths);

/// Darknet keeps the noise in unsigned bytes, so it only ever brightens.
void add_noise(const data::Canvas& canvas, const data::Rectangle& part, double deviation,
               Random& random);

}  // namespace lockstep::tasks::darknet
