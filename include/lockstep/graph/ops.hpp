#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "lockstep/graph/graph.hpp"

/// The ops that models are built from. Images are NHWC. Each appends to `graph`, is differentiable,
/// and throws a Failure that gives the types if its operands do not fit.
namespace lockstep::graph {

/// `a` and `b` must have the same type.
Value add(Graph& graph, Value a, Value b);
Value scale(Graph& graph, Value x, float factor);
Value relu(Graph& graph, Value x);
/// Between fp32 and an activation type.
Value cast(Graph& graph, Value x, DType dtype);
/// `bias` is [C], for the last dimension of the sample value `x`.
Value add_bias(Graph& graph, Value x, Value bias);

struct ConvOptions {
  Index stride = 1;
  Index padding = 0;
  Index groups = 1;
};

/// `weight` is [out, height, width, in / groups].
Value convolution(Graph& graph, Value x, Value weight, const ConvOptions& options = {});
/// `x` is [N, ..., in] and `weight` is [out, in].
Value linear(Graph& graph, Value x, Value weight);

struct BatchNormVariables {
  Value scale;
  Value shift;
  Value running_mean;
  Value running_variance;
};

struct BatchNormOptions {
  float epsilon = 1e-5F;
  float momentum = 0.1F;
  /// Use the running statistics, and leave them alone, even in training.
  bool frozen = false;
};

/// Over all but the last dimension, and always over the global batch.
Value batch_norm(Graph& graph, Value x, const BatchNormVariables& variables,
                 const BatchNormOptions& options = {});

struct PoolWindow {
  Index size = 2;
  Index stride = 2;
  Index padding = 0;
  /// Keep a last window that hangs over the edge.
  bool ceil = false;
};

/// Of equal values, the first in the window takes the gradient.
Value max_pool(Graph& graph, Value x, const PoolWindow& window);
/// [N, H, W, C] to [N, C] in fp32.
Value global_average_pool(Graph& graph, Value x);

enum class Smoothing {
  /// PyTorch's: every class gets epsilon / C, the label included.
  all_classes,
  /// fast-reid's: every wrong class gets epsilon / (C - 1).
  other_classes,
};

/// Each sample's loss, [N], from fp32 logits [N, C] and int32 labels [N].
Value cross_entropy(Graph& graph, Value logits, Value labels, float epsilon = 0,
                    Smoothing smoothing = Smoothing::all_classes);

/// The replicated mean of all elements of an fp32 sample or replicated value.
Value mean(Graph& graph, Value x);

/// A sample value, whole on every rank. Each rank keeps its own slice of the gradient.
Value gather(Graph& graph, Value x);
/// The replicated sum of a lane value's parts, in the lane tree.
Value lane_sum(Graph& graph, Value parts);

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
  /// x times the standard normal distribution function of x.
  gelu,
};

/// The enumerator's name.
std::string_view to_string(Activation activation);
Value activate(Graph& graph, Value x, Activation activation);
/// What the op computes in fp32.
float activate(float x, Activation activation);

/// `a` and `b` must have the same type.
Value multiply(Graph& graph, Value a, Value b);
/// Each channel of each image times its entry in `gate`, which is fp32 [N, C] or [N, 1, 1, C].
Value scale_channels(Graph& graph, Value x, Value gate);
/// `x`, as a constant to the backward pass.
Value stop_gradient(Graph& graph, Value x);

/// Joins `parts` along the last dimension. Like the slices and `reshape`, it takes sample or
/// replicated values of any element type.
Value concatenate(Graph& graph, const std::vector<Value>& parts);
Value concatenate(Graph& graph, const std::vector<Value>& parts, std::size_t axis);
Value slice(Graph& graph, Value x, std::size_t axis, Range range);
Value slice_channels(Graph& graph, Value x, Range channels);
/// A slice of the second dimension, which is an image's height.
Value slice_rows(Graph& graph, Value x, Range rows);
/// The same elements in the same order, without a copy. A sample value's `shape` starts with the
/// batch.
Value reshape(Graph& graph, Value x, Shape shape, Layout layout = Layout::channels_last);

/// Repeats each pixel `factor` times in both directions.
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

/// Zeroes each element with `probability`, and divides the others by 1 - `probability`. Does
/// nothing in evaluation. A sample's draws depend on `seed`, the graph's step, its position in the
/// global batch and `purpose`, which each use should have to itself.
Value dropout(Graph& graph, Value x, float probability, std::uint64_t seed,
              std::string_view purpose);

struct DropBlockOptions {
  /// The side of a square, which must be odd.
  Index size = 3;
  /// Roughly the share of elements that stay.
  float keep = 0.9F;
};

/// Zeroes squares in each channel, and multiplies by the global batch's elements over those kept.
/// It draws as `dropout` does, and does nothing in evaluation.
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
