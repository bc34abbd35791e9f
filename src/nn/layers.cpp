#include "lockstep/nn/layers.hpp"

#include <cmath>

#include "lockstep/graph/token_ops.hpp"
#include "lockstep/nn/teacher.hpp"

namespace lockstep::nn {
namespace {

using graph::Init;
using graph::Role;

/// For a weight of this shape, which is OHWI.
Init weight_init(ConvInit init, const Shape& shape) {
  const auto fan_in = static_cast<double>(shape[1] * shape[2] * shape[3]);
  const auto fan_out = static_cast<double>(shape[0] * shape[1] * shape[2]);
  switch (init) {
    case ConvInit::he_fan_out:
      return Init::normal(std::sqrt(2 / fan_out));
    case ConvInit::he_fan_in:
      return Init::normal(std::sqrt(2 / fan_in));
    case ConvInit::he_uniform:
      return Init::uniform(std::sqrt(6 / fan_in));
    case ConvInit::pytorch:
      return Init::uniform(std::sqrt(1 / fan_in));
    case ConvInit::darknet:
      return Init::uniform(std::sqrt(2 / fan_in));
    case ConvInit::timm:
      return Init::normal(0.02);
    case ConvInit::zero:
      break;
  }
  return Init::constant(0);
}

Value with_bias(const Scope& scope, Value y, ConvInit init, const Shape& weight) {
  const Init start = init == ConvInit::pytorch ? weight_init(init, weight) : Init::constant(0);
  return add_bias(scope.graph(), y, scope.variable("bias", {scope.channels(y)}, Role::bias, start));
}

/// A deformable layer's offsets are a module of `parent`.
Value convolve(const Scope& scope, const Scope& parent, Value x, const Conv& layer) {
  const Shape shape{layer.channels, layer.kernel, layer.kernel, scope.channels(x) / layer.groups};
  const graph::ConvOptions options{layer.stride, layer.padding.value_or(layer.kernel / 2),
                                   layer.groups};
  const Value weight =
      scope.variable("weight", shape, Role::weight, weight_init(layer.init, shape));
  Value y;
  if (layer.deformable) {
    const Value offsets = conv(parent / "conv_offset", x,
                               {.channels = 3 * layer.kernel * layer.kernel,
                                .kernel = layer.kernel,
                                .stride = layer.stride,
                                .padding = layer.padding,
                                .bias = true,
                                .init = ConvInit::zero});
    y = deformable_convolution(scope.graph(), x, offsets, weight, options);
  } else {
    y = convolution(scope.graph(), x, weight, options);
  }
  return layer.bias ? with_bias(scope, y, layer.init, shape) : y;
}

}  // namespace

Value Scope::variable(const std::string& name, Shape shape, Role role, Init init) const {
  return graph_->variable({.name = prefix_ + name,
                           .shape = std::move(shape),
                           .role = prefix_.starts_with(kTeacherModule) ? Role::optimizer : role,
                           .init = std::move(init),
                           .depth = depth_});
}

Value conv(const Scope& scope, Value x, const Conv& layer) {
  return convolve(scope, scope, x, layer);
}

Value transposed_conv(const Scope& scope, Value x, Index channels, Index kernel, ConvInit init) {
  const Shape shape{scope.channels(x), kernel, kernel, channels};
  const Value weight = scope.variable("weight", shape, Role::weight, weight_init(init, shape));
  return with_bias(scope, transposed_convolution(scope.graph(), x, weight), init, shape);
}

Value batch_norm(const Scope& scope, Value x, Shift shift, const graph::BatchNormOptions& options) {
  const Shape shape{scope.channels(x)};
  const Role shift_role = shift == Shift::trained ? Role::norm_shift : Role::buffer;
  return graph::batch_norm(scope.graph(), x,
                           {scope.variable("weight", shape, Role::norm_scale, Init::constant(1)),
                            scope.variable("bias", shape, shift_role, Init::constant(0)),
                            scope.variable("running_mean", shape, Role::buffer, Init::constant(0)),
                            scope.variable("running_var", shape, Role::buffer, Init::constant(1))},
                           options);
}

Value layer_norm(const Scope& scope, Value x, float epsilon, std::optional<DType> dtype) {
  const Shape shape{scope.channels(x)};
  const Value scale = scope.variable("weight", shape, Role::norm_scale, Init::constant(1));
  const Value shift = scope.variable("bias", shape, Role::norm_shift, Init::constant(0));
  return graph::layer_norm(scope.graph(), x, scale, shift, epsilon,
                           dtype.value_or(scope.graph().variables().activation_dtype()));
}

Value conv_norm(const Scope& scope, Value x, const Conv& layer, Activation activation,
                const Norm& norm) {
  const Value y = convolve(scope / "conv", scope, x, layer);
  if (norm.silent) {
    (scope / norm.name).variable("weight", {layer.channels}, Role::norm_scale, Init::constant(0));
  }
  return activate(scope.graph(), batch_norm(scope / norm.name, y, Shift::trained, norm.options),
                  activation);
}

Value linear(const Scope& scope, Value x, Index outputs) {
  const Index inputs = scope.channels(x);
  const Init init = Init::uniform(1 / std::sqrt(static_cast<double>(inputs)));
  const Value weight = scope.variable("weight", {outputs, inputs}, Role::weight, init);
  const Value bias = scope.variable("bias", {outputs}, Role::bias, init);
  return add_bias(scope.graph(), graph::linear(scope.graph(), x, weight), bias);
}

}  // namespace lockstep::nn
