#pragma once

#include <optional>
#include <string>
#include <utility>

#include "lockstep/graph/ops.hpp"

namespace lockstep::nn {

using graph::Activation;
using graph::Value;

/// A graph, and the dotted name of the module that is being built in it. Using a name twice shares
/// its variables.
class Scope {
 public:
  explicit Scope(graph::Graph& graph, std::string prefix = "", Index depth = 0)
      : graph_(&graph), prefix_(std::move(prefix)), depth_(depth) {}

  graph::Graph& graph() const { return *graph_; }
  const std::string& prefix() const { return prefix_; }
  Scope operator/(const std::string& child) const {
    return Scope(*graph_, prefix_ + child + ".", depth_);
  }
  Scope operator/(Index child) const { return *this / std::to_string(child); }
  /// The same module, whose variables lie that many more layers below the heads. Layer-wise decay
  /// slows them for each.
  Scope below(Index layers) const { return Scope(*graph_, prefix_, depth_ + layers); }

  Value variable(const std::string& name, Shape shape, graph::Role role, graph::Init init) const;
  /// The last dimension of `x`.
  Index channels(Value x) const { return graph_->type(x).shape.back(); }

 private:
  graph::Graph* graph_;
  std::string prefix_;
  Index depth_;
};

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
  /// Normal, with a deviation of 0.02.
  timm,
  zero,
};

struct Conv {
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
Value conv(const Scope& scope, Value x, const Conv& layer);

/// With a bias, and a stride of `kernel`. The fans are PyTorch's, for which `channels` is the
/// fan-in.
Value transposed_conv(const Scope& scope, Value x, Index channels, Index kernel, ConvInit init);

enum class Shift { trained, zero };
/// Its variables are "weight", "bias", "running_mean" and "running_var".
Value batch_norm(const Scope& scope, Value x, Shift shift = Shift::trained,
                 const graph::BatchNormOptions& options = {});

/// Over the last dimension, with the variables "weight" and "bias". The result is in the activation
/// type, unless `dtype` is given.
Value layer_norm(const Scope& scope, Value x, float epsilon, std::optional<DType> dtype = {});

struct Norm {
  /// The name of the norm's module.
  std::string name = "norm";
  graph::BatchNormOptions options;
  /// Whether its scale starts at 0 and not at 1.
  bool silent = false;
};

/// A convolution in the module "conv", a batch norm and an activation.
Value conv_norm(const Scope& scope, Value x, const Conv& layer, Activation activation,
                const Norm& norm = {});

/// With a bias, and started as PyTorch's.
Value linear(const Scope& scope, Value x, Index outputs);

}  // namespace lockstep::nn
