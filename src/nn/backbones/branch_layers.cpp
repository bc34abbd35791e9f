#include "nn/backbones/branch_layers.hpp"

#include <algorithm>

namespace lockstep::nn {

config::Key drop_path_key() {
  return config::number("model.drop_path", "0",
                        "The chance that a sample skips a branch of the last block. It rises from "
                        "0 at the first.")
      .at_least(0)
      .below(1);
}

StochasticDepth::StochasticDepth(const config::Recipe& recipe, Index blocks)
    : last_(recipe.number("model.drop_path")),
      blocks_(blocks),
      seed_(static_cast<std::uint64_t>(recipe.integer("seed"))) {}

graph::DropPath StochasticDepth::of(const Scope& scope, Index block) const {
  const double depth =
      static_cast<double>(block) / static_cast<double>(std::max<Index>(blocks_ - 1, 1));
  return {static_cast<float>(last_ * depth), seed_, "drop path " + scope.prefix()};
}

Value Dense::product(const Scope& scope, Value x) const {
  const Index inputs = scope.channels(x);
  const Value weight =
      scope.variable("weight", as_filter ? Shape{outputs, 1, 1, inputs} : Shape{outputs, inputs},
                     graph::Role::weight, graph::Init::normal(kBranchDeviation));
  return as_filter ? convolution(scope.graph(), x, weight) : linear(scope.graph(), x, weight);
}

Value Dense::bias(const Scope& scope) const {
  return scope.variable("bias", {outputs}, graph::Role::bias, graph::Init::constant(0));
}

graph::Branch perceptron(const Scope& scope, Value x, Index hidden, bool as_filters) {
  const Value wide =
      activate(scope.graph(), Dense{hidden, as_filters}(scope / "fc1", x), Activation::gelu);
  const Dense last{scope.channels(x), as_filters};
  return {.value = last.product(scope / "fc2", wide), .bias = last.bias(scope / "fc2")};
}

Value layer_scale(const Scope& scope, Index channels, double first_value) {
  return scope.variable("gamma", {channels}, graph::Role::norm_scale,
                        graph::Init::constant(first_value));
}

}  // namespace lockstep::nn
