#pragma once

#include <string>

#include "lockstep/graph/token_ops.hpp"

namespace lockstep::nn {

struct PatchGrid {
  Index height = 0;
  Index width = 0;

  Index cells() const { return height * width; }
  friend bool operator==(const PatchGrid&, const PatchGrid&) = default;
};

/// Resizes a grid of positions as torch.nn.functional.interpolate does, with corners unaligned.
/// `filter` is a value of `model.position_resize`. The first `leading` rows stay as they are.
graph::RowMix resize_positions(PatchGrid from, PatchGrid to, const std::string& filter,
                               Index leading);

}  // namespace lockstep::nn
