#include "lockstep/nn/layers.hpp"

#include <cmath>

namespace lockstep::nn {

using graph::Init;
using graph::Role;

Value Scope::variable(const std::string& name, Shape shape, Role role, Init init) const {
  return graph_->variable({prefix_ + name, std::move(shape), role, init});
}

Value conv(const Scope& scope, Value x, const Conv& layer) {
  const auto fan_out = static_cast<double>(layer.channels * layer.kernel * layer.kernel);
  const Value weight = scope.variable(
      "weight", {layer.channels, layer.kernel, layer.kernel, scope.channels(x) / layer.groups},
      Role::weight, Init::normal(std::sqrt(2 / fan_out)));
  return convolution(scope.graph(), x, weight,
                     {.stride = layer.stride, .padding = layer.kernel / 2, .groups = layer.groups});
}

Value batch_norm(const Scope& scope, Value x, Shift shift) {
  const Shape shape{scope.channels(x)};
  const Role shift_role = shift == Shift::trained ? Role::norm_shift : Role::buffer;
  return graph::batch_norm(scope.graph(), x,
                           {scope.variable("weight", shape, Role::norm_scale, Init::constant(1)),
                            scope.variable("bias", shape, shift_role, Init::constant(0)),
                            scope.variable("running_mean", shape, Role::buffer, Init::constant(0)),
                            scope.variable("running_var", shape, Role::buffer, Init::constant(1))});
}

Value linear(const Scope& scope, Value x, Index outputs) {
  const Index inputs = scope.channels(x);
  const Init init = Init::uniform(1 / std::sqrt(static_cast<double>(inputs)));
  const Value weight = scope.variable("weight", {outputs, inputs}, Role::weight, init);
  const Value bias = scope.variable("bias", {outputs}, Role::bias, init);
  return add_bias(scope.graph(), graph::linear(scope.graph(), x, weight), bias);
}

}  // namespace lockstep::nn
