#pragma once

#include "lockstep/device/kernels/pack.hpp"

namespace lockstep::device {

/// A NaN passes, so that it reaches the loss.
LOCKSTEP_HD float rectify(float x) {
  return x < 0 ? 0.0F : x;
}

LOCKSTEP_HD float rectify_gradient(float dy, float y) {
  return y > 0 ? dy : 0.0F;
}

/// A ReLU or nothing, as the activation of a norm's formulas. Convolutions absorb no other.
struct Rectifier {
  /// It only picks among values, so what was rounded stays so, and its code is short enough to
  /// unroll.
  static constexpr bool kOnlyPicks = true;
  bool on;

  LOCKSTEP_HD bool linear() const { return !on; }

  template <int W>
  LOCKSTEP_HD Pack<W> value(const Pack<W>& x) const {
    return generate<W>([&](int k) { return rectify(x[k]); });
  }
  template <int W>
  LOCKSTEP_HD Pack<W> gradient(const Pack<W>& dy, const Pack<W>& x) const {
    return generate<W>([&](int k) { return rectify_gradient(dy[k], x[k]); });
  }
};

}  // namespace lockstep::device
