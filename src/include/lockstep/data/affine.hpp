#pragma once

#include <array>

#include "lockstep/data/annotation.hpp"
#include "lockstep/data/image/warp.hpp"

namespace lockstep::data {

/// A map between the places of two images, each of whose top left corner is (0, 0).
struct Affine {
  /// The factors of x, y and 1.
  std::array<double, 3> x{1, 0, 0};
  std::array<double, 3> y{0, 1, 0};

  Point operator()(Point p) const {
    return {x[0] * p.x + x[1] * p.y + x[2], y[0] * p.x + y[1] * p.y + y[2]};
  }
};

/// OpenCV turns no larger image.
inline constexpr Index kLargestTurnedSide = 32766;

}  // namespace lockstep::data
