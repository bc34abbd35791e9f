#pragma once

#include <array>
#include <cstddef>

#include "device/planning/algorithm.hpp"

/// Convolutions as matrix products whose operands are gathered from the tensors as they are needed.
namespace lockstep::device::cuda {

struct ImplicitAxis {
  int input;
  int output;
  int taps;
  int stride;
  int padding;
};

/// One lane of a convolution whose groups' channels are multiples of 8.
struct ImplicitShape {
  int samples;
  ImplicitAxis down;
  ImplicitAxis across;
  int groups;
  /// Of one group.
  int in_channels;
  int out_channels;

  int output_pixels() const { return samples * down.output * across.output; }
  Index window_size() const { return Index{down.taps} * across.taps * in_channels; }
  Index weight_size() const { return window_size() * groups * out_channels; }
};

/// A tile has 128 pixels, or for a weight gradient 128 weights of a window, by one of these
/// numbers of channels.
inline constexpr int kTileLength = 128;
inline constexpr std::array kTileChannels{128, 64, 32};

/// A window's longest side.
inline constexpr int kMostTaps = 16;

/// Whether the build has tensor-core code for `dtype` that runs on this GPU.
bool has_tensor_core_code(DType dtype);

/// A forward pass or a data gradient, with the problem's fusion. Its shape is not read.
SharedKernel window_product(const ConvProblem& problem, const ImplicitShape& shape, int channels);
Index window_product_blocks(const ConvProblem& problem, const ImplicitShape& shape, int channels);

/// A lane's weight gradient is the sum, in the tree, of those of equal slices of its pixels. Their
/// number is a power of two that depends on the lane's shape alone.
int slices_of_lane(const ImplicitShape& shape);

struct WeightGradientSplit {
  int channels;
  /// The lanes that are added into each result: 1, or all of them if they are a power of two.
  int lanes_summed;
  /// The slices that one block takes in turn and adds up, a power of two. Their sums wait in shared
  /// memory, and only the block's total goes to the GPU's memory.
  int slices_walked;
};

inline constexpr int kMostLanesSummed = 32;

SharedKernel weight_product(const ConvProblem& problem, const ImplicitShape& shape,
                            const WeightGradientSplit& split);
Index weight_product_blocks(const ConvProblem& problem, const ImplicitShape& shape,
                            const WeightGradientSplit& split);
std::size_t weight_product_shared_bytes(const WeightGradientSplit& split);

}  // namespace lockstep::device::cuda
