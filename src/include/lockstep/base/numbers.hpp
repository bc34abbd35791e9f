#pragma once

#include "lockstep/base/shape.hpp"

namespace lockstep {

constexpr double real(Index count) {
  return static_cast<double>(count);
}

/// ⌊share × count⌋, as the decimal `share` means it: in binary, 0.29 × 100 falls just short of 29.
constexpr Index share_of(double share, Index count) {
  return static_cast<Index>(share * real(count) + 1e-6);
}

}  // namespace lockstep
