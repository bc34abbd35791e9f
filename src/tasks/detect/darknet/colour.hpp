#pragma once

#include "lockstep/data/image/warp.hpp"

namespace lockstep::tasks::darknet {

struct HsvChange {
  /// In whole turns of the colour circle.
  double hue = 0;
  /// Factors.
  double saturation = 1;
  double value = 1;
};

void change_colours(const data::Canvas& canvas, const data::Rectangle& part,
                    const HsvChange& change);

}  // namespace lockstep::tasks::darknet
