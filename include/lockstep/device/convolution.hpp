#pragma once

#include <compare>
#include <cstddef>
#include <string>

#include "lockstep/base/shape.hpp"
#include "lockstep/device/norm.hpp"
#include "lockstep/device/queue.hpp"

namespace lockstep::device {

enum class ConvPass {
  /// (input, weight) to output.
  forward,
  /// (output gradient, weight) to input gradient.
  data_gradient,
  /// (input, output gradient) to one weight gradient, always in fp32: each lane's is formed in
  /// fp32, and they are added in the lane tree.
  weight_gradient,
};

/// A convolution at lane shape. Activations are NHWC and weights are
/// [out_channels, kernel_height, kernel_width, in_channels / groups], all dense. A linear layer is
/// the 1x1 case on a 1x1 image; a transposed convolution swaps the forward and data passes.
struct ConvShape {
  /// The samples in one lane.
  Index samples = 1;
  Index height = 1;
  Index width = 1;
  Index in_channels = 1;
  Index out_channels = 1;
  Index kernel_height = 1;
  Index kernel_width = 1;
  Index stride = 1;
  Index padding = 0;
  Index groups = 1;

  Index out_height() const { return (height + 2 * padding - kernel_height) / stride + 1; }
  Index out_width() const { return (width + 2 * padding - kernel_width) / stride + 1; }
  /// Pixels of one lane.
  Index input_pixels() const { return samples * height * width; }
  Index output_pixels() const { return samples * out_height() * out_width(); }
  /// Elements of one lane.
  Index input_size() const { return input_pixels() * in_channels; }
  Index output_size() const { return output_pixels() * out_channels; }
  /// The weights of one output channel.
  Index window_size() const { return kernel_height * kernel_width * in_channels / groups; }
  Index weight_size() const { return out_channels * window_size(); }
  /// Whether this is a plain matrix product.
  bool pointwise() const {
    return kernel_height == 1 && kernel_width == 1 && stride == 1 && padding == 0 && groups == 1;
  }
  /// Whether a pass reads each pixel of its first operand once, and so can make it on the way.
  bool visits_each_pixel_once(ConvPass pass) const {
    return kernel_height == 1 && kernel_width == 1 && padding == 0 &&
           (stride == 1 || pass == ConvPass::data_gradient);
  }

  friend auto operator<=>(const ConvShape&, const ConvShape&) = default;
};

enum class NormUse {
  none,
  /// A norm of the convolution's own tensor alone.
  inner,
  /// A norm that ends a residual block, and so has a second tensor to add.
  block_end,
  /// The same, where the shortcut has a norm of its own.
  two_norms,
};

/// The passes of batch norms that a convolution does on its way, with no change to any bit.
struct ConvFusion {
  /// The pass that makes the first operand: a norm's output going forward, and its input gradient
  /// going back. See ConvShape::visits_each_pixel_once.
  NormUse before = NormUse::none;
  /// The pass over the result: its moments going forward, and its gradient sums going back.
  NormUse after = NormUse::none;

  friend auto operator<=>(const ConvFusion&, const ConvFusion&) = default;
};

struct ConvProblem {
  ConvPass pass = ConvPass::forward;
  ConvShape shape;
  /// The type of activations and weights. Sums are in fp32.
  DType dtype = DType::f32;
  /// The lanes are consecutive in memory. A lane's bits do not depend on how many there are.
  Index lanes = 1;
  /// Only for a device that `fuses_norms`, in 16 bits, and never for a weight gradient.
  ConvFusion fusion;

  friend auto operator<=>(const ConvProblem&, const ConvProblem&) = default;
};

std::string to_string(const ConvProblem& problem);

/// Operands in ConvPass's order. Each starts at a lane boundary of a 256-byte-aligned tensor.
struct ConvOperands {
  const void* first = nullptr;
  const void* second = nullptr;
  void* result = nullptr;
  /// 256-byte-aligned, with undefined contents.
  void* workspace = nullptr;
  /// As the problem's fusion says. `before.result` is `first`, and `after` takes `result` for its
  /// x, or for both its dy and its result.
  NormOperands before;
  NormOperands after;
};

/// A ConvProblem made ready. Running it allocates nothing and does not wait for the device.
class ConvKernel {
 public:
  virtual ~ConvKernel() = default;

  virtual std::size_t workspace_bytes() const = 0;
  /// The bytes that it reads and writes besides one pass over each operand.
  virtual std::size_t extra_traffic() const { return 2 * workspace_bytes(); }
  virtual void run(const Queue& queue, const ConvOperands& operands) const = 0;
  /// The algorithm, for logs.
  virtual std::string describe() const = 0;
};

}  // namespace lockstep::device
