#pragma once

#include <cstdint>
#include <optional>

#include "lockstep/config/recipe.hpp"
#include "lockstep/graph/token_ops.hpp"
#include "lockstep/nn/layers.hpp"

/// What ViT and ConvNeXt share: a sum in fp32, to which each block adds normalised branches.
namespace lockstep::nn {

/// timm's start for the weights of both.
inline constexpr double kBranchDeviation = 0.02;

config::Key drop_path_key();

/// `model.drop_path`, which rises from 0 at the first block to its value at the last.
class StochasticDepth {
 public:
  StochasticDepth(const config::Recipe& recipe, Index blocks);

  /// `scope` is the branch's own.
  graph::DropPath of(const Scope& scope, Index block) const;

 private:
  double last_;
  Index blocks_;
  std::uint64_t seed_ = 0;
};

/// A linear layer on the last dimension. With `as_filter`, its weight is that of a 1x1 convolution.
struct Dense {
  Index outputs = 0;
  bool as_filter = false;

  Value product(const Scope& scope, Value x) const;
  Value bias(const Scope& scope) const;
  Value operator()(const Scope& scope, Value x) const {
    return add_bias(scope.graph(), product(scope, x), bias(scope));
  }
};

/// "fc1", GELU and "fc2", with the last bias still to be added.
graph::Branch perceptron(const Scope& scope, Value x, Index hidden, bool as_filters = false);

/// The variable "gamma", which scales a branch's channels.
Value layer_scale(const Scope& scope, Index channels, double first_value);

}  // namespace lockstep::nn
