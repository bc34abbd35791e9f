#pragma once

#include "lockstep/base/half.hpp"

namespace lockstep::tasks::reid {

/// A function's value at a point, and what the backward pass takes for its slope there.
struct ValueAndSlope {
  float value;
  float slope;
};

/// The score of a cosine in the circle loss (Sun et al., 2020): the further it is from its
/// optimum, the more it weighs. That weight is a constant to the backward pass.
LOCKSTEP_HD ValueAndSlope circle_score(float cosine, bool positive, float margin) {
  const float shortfall = positive ? 1 + margin - cosine : cosine + margin;
  const float weight = shortfall < 0 ? 0 : shortfall;
  return {weight * (cosine - (positive ? 1 - margin : margin)), weight};
}

}  // namespace lockstep::tasks::reid
