#include "lockstep/nn/layers.hpp"

#include <cmath>

#include "lockstep/nn/blocks.hpp"

namespace lockstep::nn {

using graph::Init;
using graph::Role;

Value Scope::variable(const std::string& name, Shape shape, Role role, Init init) const {
  return graph_->variable({prefix_ + name, std::move(shape), role, std::move(init)});
}

Value conv(const Scope& scope, Value x, const Conv& layer) {
  return conv_layer(scope, x, {layer.channels, layer.kernel, layer.stride, layer.groups});
}

Value batch_norm(const Scope& scope, Value x, Shift shift) {
  return norm_layer(scope, x, {}, shift);
}

Value linear(const Scope& scope, Value x, Index outputs) {
  const Index inputs = scope.channels(x);
  const Init init = Init::uniform(1 / std::sqrt(static_cast<double>(inputs)));
  const Value weight = scope.variable("weight", {outputs, inputs}, Role::weight, init);
  const Value bias = scope.variable("bias", {outputs}, Role::bias, init);
  return add_bias(scope.graph(), graph::linear(scope.graph(), x, weight), bias);
}

}  // namespace lockstep::nn
