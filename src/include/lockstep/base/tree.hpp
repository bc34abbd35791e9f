#pragma once

#include "lockstep/base/shape.hpp"

namespace lockstep {

/// The one tree in which lanes are added: a run of `count` lanes splits after this many. The shape
/// of a subtree therefore depends on its size alone.
constexpr Index left_lanes(Index count) {
  return (count + 1) / 2;
}

}  // namespace lockstep
