#pragma once

#include <cmath>

#include "lockstep/device/kernels/pack.hpp"

namespace lockstep::graph {

/// Unlike `?:` on elements, it reads both, so that GCC can keep their packs in registers.
template <class T>
LOCKSTEP_HD T choose(bool condition, T if_true, T if_false) {
  return condition ? if_true : if_false;
}

/// For each of W channels, the largest value so far and the place where it first came.
template <int W>
struct Largest {
  device::Pack<W> value;
  device::Pack<W> place;

  LOCKSTEP_HD static Largest of_none() {
    return {device::generate<W>([](int) { return -INFINITY; }),
            device::generate<W>([](int) { return 0.0F; })};
  }

  LOCKSTEP_HD void offer(const device::Pack<W>& candidate, int at) {
    // A NaN wins and stays, so that it reaches the loss.
    const auto wins = [&](int k) {
      return choose(std::isnan(candidate[k]), true, candidate[k] > value[k]);
    };
    place = device::generate<W>(
        [&](int k) { return choose(wins(k), static_cast<float>(at), place[k]); });
    value = device::generate<W>([&](int k) { return choose(wins(k), candidate[k], value[k]); });
  }
};

/// `gradient` in the channels that place `at` won, and zero in the others.
template <int W>
LOCKSTEP_HD device::Pack<W> where_won(const device::Pack<W>& gradient,
                                      const device::Pack<W>& winner, int at) {
  return device::generate<W>(
      [&](int k) { return choose(winner[k] == static_cast<float>(at), gradient[k], 0.0F); });
}

}  // namespace lockstep::graph
