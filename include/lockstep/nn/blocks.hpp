#pragma once

#include <optional>
#include <string>

#include "lockstep/graph/ops.hpp"
#include "lockstep/nn/layers.hpp"

/// Layers with more settings than those of layers.hpp, and their usual combinations.
namespace lockstep::nn {

using graph::Activation;

/// How a convolution's weight starts. Its bias starts at 0, except under `pytorch`.
enum class ConvInit {
  /// Normal, with a variance of 2 over the fan. Paddle's default is `he_fan_in`.
  he_fan_out,
  he_fan_in,
  /// Uniform within sqrt(6 / fan-in).
  he_uniform,
  /// Weight and bias uniform within sqrt(1 / fan-in).
  pytorch,
  /// Uniform within sqrt(2 / fan-in).
  darknet,
  zero,
};

struct ConvLayer {
  Index channels = 0;
  Index kernel = 1;
  Index stride = 1;
  Index groups = 1;
  /// Half the kernel, unless set.
  std::optional<Index> padding;
  bool bias = false;
  ConvInit init = ConvInit::he_fan_out;
  /// Makes it DCNv2, whose offsets come from a convolution "conv_offset" that starts at zero.
  /// In conv_norm, that module lies beside "conv".
  bool deformable = false;
};

/// Its variables are "weight" and "bias".
Value conv_layer(const Scope& scope, Value x, const ConvLayer& layer);

/// With a bias, and a stride of `kernel`. The fans are PyTorch's, for which `channels` is the
/// fan-in.
Value transposed_conv_layer(const Scope& scope, Value x, Index channels, Index kernel,
                            ConvInit init);

/// Batch norm, with "weight", "bias", "running_mean" and "running_var".
Value norm_layer(const Scope& scope, Value x, const graph::BatchNormOptions& options = {},
                 Shift shift = Shift::trained);

struct NormLayer {
  /// Of its module.
  std::string name = "norm";
  graph::BatchNormOptions options;
  /// Whether its scale starts at 0 and not at 1.
  bool silent = false;
};

/// A convolution in the module "conv", a batch norm and an activation.
Value conv_norm(const Scope& scope, Value x, const ConvLayer& layer, Activation activation,
                const NormLayer& norm = {});

}  // namespace lockstep::nn
