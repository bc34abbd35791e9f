#pragma once

#include "lockstep/base/half.hpp"

namespace lockstep::graph {

/// ReLU, for the op and for the kernels that absorb it. A NaN passes, so that it reaches the loss.
LOCKSTEP_HD float rectify(float x) {
  return x < 0 ? 0.0F : x;
}

LOCKSTEP_HD float rectify_gradient(float dy, float y) {
  return y > 0 ? dy : 0.0F;
}

}  // namespace lockstep::graph
