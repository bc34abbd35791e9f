#pragma once

#include <cstdint>

#include "lockstep/base/shape.hpp"

/// Batch norm's four passes over activations, which a convolution may do on its way.
///
/// With g the gradient at the norm's own output, and means over the global batch,
/// dx = gain (g - mean g - (x - mean) mean(g (x - mean)) / variance).
namespace lockstep::device {

enum class NormPass {
  /// Each chunk's mean of x and its M2, the sum of squared deviations.
  moments,
  /// The normalised x, plus any residual, through any activation.
  output,
  /// Each chunk's sums of g and of g (x - mean).
  gradient_sums,
  /// dx.
  input_gradient,
};

/// Sums are first formed over chunks of this many of a lane's pixels, in an order that is the same
/// in a pass of their own and in a convolution's tile.
inline constexpr Index kChunkRows = 128;

/// The rows of a norm's statistics, [3, C].
enum class StatisticsRow { mean, inverse_deviation, gain };
inline constexpr Index kStatisticsRows = 3;

/// What a pass may use; it takes no notice of the rest. Activations are [pixel, C].
struct NormOperands {
  Index channels = 0;
  /// Whether a ReLU follows the norm.
  bool rectifies = false;
  const void* x = nullptr;
  const float* statistics = nullptr;
  const float* shift = nullptr;

  /// Optional, as is a norm of its own that it goes through first. With those, the gradient's sums
  /// are formed for that norm too, from the g that they keep.
  const void* residual = nullptr;
  const float* residual_statistics = nullptr;
  const float* residual_shift = nullptr;

  /// The gradient after the activation, and optionally a second to add to it.
  const void* dy = nullptr;
  const void* second_dy = nullptr;
  /// After a residual, a ReLU's gradient needs the output's signs: a byte for each 8 channels,
  /// which the output pass writes. With other channel counts it takes the output itself.
  std::uint8_t* signs = nullptr;
  const void* y = nullptr;
  /// [2, C]: dx = gain g + row 0 (x - mean) + row 1. Null if the statistics did not come from x.
  const float* correction = nullptr;

  /// The output, g (optionally), or dx.
  void* result = nullptr;
  /// [lane, chunk, 2, C].
  float* chunks = nullptr;
  float* residual_chunks = nullptr;
};

}  // namespace lockstep::device
