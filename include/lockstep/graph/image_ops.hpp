#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "lockstep/graph/ops.hpp"

/// More ops, for detection, segmentation and light networks. The rules of ops.hpp hold.
namespace lockstep::graph {

enum class Activation {
  linear,
  relu,
  /// With a slope of 0.1 below zero.
  leaky,
  /// x tanh(log(1 + e^x)).
  mish,
  /// x clamp(x + 3, 0, 6) / 6.
  hard_swish,
  /// Paddle's: clamp(0.2 x + 0.5, 0, 1).
  hard_sigmoid,
  sigmoid,
  /// x sigmoid(x).
  swish,
};

/// The enumerator's name.
std::string_view to_string(Activation activation);
Value activate(Graph& graph, Value x, Activation activation);
/// What the op computes in fp32.
float activate(float x, Activation activation);

/// Of equal types.
Value multiply(Graph& graph, Value a, Value b);
/// Each channel of each image times its entry in `gate`, which is fp32 [N, C] or [N, 1, 1, C].
Value scale_channels(Graph& graph, Value x, Value gate);
/// `x`, as a constant to the backward pass.
Value stop_gradient(Graph& graph, Value x);

/// These four take sample or replicated values of any element type.
/// Along the last dimension.
Value concatenate(Graph& graph, const std::vector<Value>& parts);
Value slice_channels(Graph& graph, Value x, Range channels);
/// Along the second dimension, which is an image's height.
Value slice_rows(Graph& graph, Value x, Range rows);
/// The same elements in the same order. A sample value's `shape` starts with the batch.
Value reshape(Graph& graph, Value x, Shape shape);

/// Each pixel, `factor` times in both directions.
Value upsample(Graph& graph, Value x, Index factor);
/// The mean of the pixels that a window covers: padding and overhang do not count.
Value average_pool(Graph& graph, Value x, const PoolWindow& window);
/// A side of n pixels gives (n + total_padding - size) / stride + 1 windows, and the first starts
/// at -floor(total_padding / 2).
Value darknet_max_pool(Graph& graph, Value x, Index size, Index stride, Index total_padding);
/// [N, H, W, C] to [N, C] in fp32. Of equal values, the first takes the gradient.
Value global_max_pool(Graph& graph, Value x);

/// `weight` is [in, k, k, out], which a checkpoint holds as PyTorch's [in, out, k, k]. The stride
/// is k too, so the result is k times as high and wide.
Value transposed_convolution(Graph& graph, Value x, Value weight);

/// Modulated deformable convolution (DCNv2), without groups. For a kernel of T taps, `offsets` has
/// the result's height and width and 3T channels: 2t and 2t + 1 move tap t down and right, and the
/// sigmoid of channel 2T + t weighs it.
Value deformable_convolution(Graph& graph, Value x, Value offsets, Value weight,
                             const ConvOptions& options = {});

/// The next two do nothing in evaluation. In training, a sample's draws depend on `seed`, the
/// graph's step, its position in the global batch and `purpose`, which each use should have to
/// itself.
/// Zeroes each element with `probability`, and divides the others by 1 - `probability`.
Value dropout(Graph& graph, Value x, float probability, std::uint64_t seed,
              std::string_view purpose);

struct DropBlockOptions {
  /// Odd.
  Index size = 3;
  /// Roughly the share of elements that stay.
  float keep = 0.9F;
};

/// Zeroes squares in each channel, and multiplies by the global batch's elements over those kept.
Value drop_block(Graph& graph, Value x, const DropBlockOptions& options, std::uint64_t seed,
                 std::string_view purpose);

/// The coordinate of pixel i of n.
enum class Coordinates {
  /// 2i / (n - 1) - 1, from -1 to 1, as in the paper and PaddleDetection's static graphs.
  symmetric,
  /// i / (2 (n - 1)) - 1, from -1 to -0.5, as in PaddleDetection since 2.0.
  paddle,
};

/// CoordConv: `x` with two more channels, each pixel's column and then its row.
Value append_coordinates(Graph& graph, Value x, Coordinates coordinates);

}  // namespace lockstep::graph
