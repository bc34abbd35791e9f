#pragma once

#include <cmath>

#include "lockstep/device/kernels/pack.hpp"

namespace lockstep::graph {

/// For each of W channels, the largest value so far and the place where it first came.
template <int W>
struct Largest {
  device::Pack<W> value;
  device::Pack<W> place;

  LOCKSTEP_HD static Largest of_none() {
    return {device::generate<W>([](int) { return -INFINITY; }), device::Pack<W>{}};
  }

  LOCKSTEP_HD void offer(const device::Pack<W>& candidate, int at) {
    LOCKSTEP_SIMD
    for (int k = 0; k < W; ++k) {
      // A NaN wins and stays, so that it reaches the loss.
      const bool wins = candidate[k] > value[k] || std::isnan(candidate[k]);
      place[k] = wins ? static_cast<float>(at) : place[k];
      value[k] = wins ? candidate[k] : value[k];
    }
  }
};

/// `gradient` in the channels that place `at` won, and zero in the others.
template <int W>
LOCKSTEP_HD device::Pack<W> where_won(const device::Pack<W>& gradient,
                                      const device::Pack<W>& winner, int at) {
  return device::generate<W>(
      [&](int k) { return winner[k] == static_cast<float>(at) ? gradient[k] : 0.0F; });
}

}  // namespace lockstep::graph
