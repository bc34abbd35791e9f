#pragma once

#include "lockstep/device/kernels/pack.hpp"

namespace lockstep::device {

/// Calls `use(i, fetch(i))` for each i below `count`, in order, with InFlight fetches made before
/// the first of them is used.
template <int InFlight, class Fetch, class Use>
LOCKSTEP_HD void in_flight(int count, const Fetch& fetch, const Use& use) {
  LOCKSTEP_ROLLED
  for (int first = 0; first < count; first += InFlight) {
    Array<decltype(fetch(0)), InFlight> fetched;
    // Past the end it fetches the last again, since a branch would hold up the next load.
    LOCKSTEP_UNROLL
    for (int i = 0; i < InFlight; ++i)
      fetched[i] = fetch(first + i < count ? first + i : count - 1);
    LOCKSTEP_UNROLL
    for (int i = 0; i < InFlight; ++i) {
      if (i == 0 || first + i < count) use(first + i, fetched[i]);
    }
  }
}

}  // namespace lockstep::device
