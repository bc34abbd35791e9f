#pragma once

#include <string>

#include "lockstep/base/tensor.hpp"

namespace lockstep::nn {

/// A ViT's `pos_embed`, from one grid of [height, width] to another. `filter` is a value of
/// `model.position_resize`. Rows that come before the grid's stay as they are.
Tensor resized_positions(const Tensor& table, const Shape& from, const Shape& to,
                         const std::string& filter);

}  // namespace lockstep::nn
