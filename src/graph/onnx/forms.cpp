#include "graph/onnx/forms.hpp"

#include <algorithm>
#include <array>
#include <numbers>
#include <utility>

#include "lockstep/device/convolution.hpp"
#include "lockstep/graph/op.hpp"

#include "graph/ops/windows.hpp"

namespace lockstep::graph {
namespace {

using Integers = std::vector<Index>;

bool is_image(const OnnxGraph& onnx, Value value) {
  return onnx.graph().type(value).is_image();
}

std::string activated(OnnxGraph& onnx, const std::string& x, Activation activation) {
  switch (activation) {
    case Activation::relu:
      return onnx.add("Relu", {x});
    case Activation::leaky:
      return onnx.add("LeakyRelu", {x}, {{"alpha", -activate(-1.0F, activation)}});
    case Activation::mish:
      return onnx.add("Mul", {x, onnx.add("Tanh", {onnx.add("Softplus", {x})})});
    case Activation::hard_swish:
      return onnx.add("HardSwish", {x});
    case Activation::hard_sigmoid:  // Paddle's slope is ONNX's default.
      return onnx.add("HardSigmoid", {x});
    case Activation::sigmoid:
      return onnx.add("Sigmoid", {x});
    case Activation::swish:
      return onnx.add("Mul", {x, onnx.add("Sigmoid", {x})});
    case Activation::gelu: {
      const std::string erf =
          onnx.add("Erf", {onnx.add("Div", {x, onnx.scalar(std::numbers::sqrt2_v<float>)})});
      const std::string twice = onnx.add("Mul", {x, onnx.add("Add", {erf, onnx.scalar(1)})});
      return onnx.add("Mul", {twice, onnx.scalar(0.5F)});
    }
    case Activation::linear:
      break;
  }
  return x;
}

/// [N, C] as [N, C, 1, 1]. OpenCV 4's Unsqueeze takes only one axis.
std::string as_pixels(OnnxGraph& onnx, Value vectors) {
  return onnx.reshape(onnx[vectors], {0, onnx.graph().type(vectors).shape[1], 1, 1});
}

/// The padding after the last pixel that gives as many windows: that before the first, if it does.
Index end_padding(const Sweep& sweep) {
  const Index least = sweep.start(sweep.windows - 1) + sweep.size - sweep.length;
  return std::clamp<Index>(sweep.padding, least, least + sweep.stride - 1);
}

/// Where each tap reads along one axis (2 or 3) of `x`, from -1 at one edge to 1 at the other:
/// [N, taps, H, W, 1]. Sizes are taken from the tensors, so that they stay free.
std::string tap_places(OnnxGraph& onnx, const std::string& x, const std::string& offsets,
                       const Pooling& windows, Index axis) {
  const bool down = axis == 2;
  const Sweep& sweep = down ? windows.down : windows.across;
  const Index taps = Index{windows.down.size} * windows.across.size;
  const auto length = [&](const std::string& tensor) {
    return onnx.to_float(onnx.add("Squeeze", {onnx.dimensions(tensor, {axis, axis + 1})}));
  };
  std::vector<float> centres;
  for (Index tap = 0; tap < taps; ++tap) {
    const Index place = down ? tap / windows.across.size : tap % windows.across.size;
    centres.push_back(static_cast<float>(place - sweep.padding) + 0.5F);
  }
  const std::string window = onnx.add("Range", {onnx.scalar(0), length(offsets), onnx.scalar(1)});
  const std::string start =
      onnx.add("Mul", {onnx.reshape(window, down ? Shape{-1, 1} : Shape{1, -1}),
                       onnx.scalar(static_cast<float>(sweep.stride))});
  const std::string unmoved =
      onnx.add("Add", {start, onnx.constant(Tensor::from_floats({taps, 1, 1}, centres))});
  const std::string moved =
      onnx.add("Add", {onnx.slice(offsets, 1, {down ? 0 : 1, 2 * taps}, 2), unmoved});
  const std::string scaled = onnx.add("Mul", {moved, onnx.add("Div", {onnx.scalar(2), length(x)})});
  return onnx.add("Unsqueeze", {onnx.add("Sub", {scaled, onnx.scalar(1)}), onnx.integers({4})});
}

}  // namespace

void activation_to_onnx(OnnxGraph& onnx, const Node& node, Activation activation) {
  onnx.define(node.outputs[0], activated(onnx, onnx[node.inputs[0]], activation));
}

void bias_to_onnx(OnnxGraph& onnx, const Node& node) {
  const Value x = node.inputs[0];
  onnx.define(node.outputs[0], onnx.add("Add", {onnx[x], by_channel(onnx, x, node.inputs[1])}));
}

void convolution_to_onnx(OnnxGraph& onnx, const Node& node, const device::ConvShape& shape,
                         bool transposed) {
  const Value x = node.inputs[0];
  if (onnx.graph().type(x).shape.size() == 2) {
    return onnx.same_as(node, "Gemm", {{"transB", Index{1}}});
  }
  if (!is_image(onnx, x)) {
    const std::string turned =
        onnx.add("Transpose", {onnx[node.inputs[1]]}, {{"perm", Integers{1, 0}}});
    return onnx.define(node.outputs[0], onnx.add("MatMul", {onnx[x], turned}));
  }
  const std::string weight =
      onnx.reshaped(onnx[node.inputs[1]], {shape.out_channels, shape.in_channels / shape.groups,
                                           shape.kernel_height, shape.kernel_width});
  onnx.define(node.outputs[0],
              onnx.add(transposed ? "ConvTranspose" : "Conv", {onnx[node.inputs[0]], weight},
                       {{"kernel_shape", Integers{shape.kernel_height, shape.kernel_width}},
                        {"strides", Integers(2, shape.stride)},
                        {"pads", Integers(4, shape.padding)},
                        {"dilations", Integers(2, 1)},
                        {"group", shape.groups}}));
}

void pool_to_onnx(OnnxGraph& onnx, const Node& node, const std::string& op, const Pooling& pool) {
  onnx.same_as(node, op,
               {{"kernel_shape", Integers{pool.down.size, pool.across.size}},
                {"strides", Integers{pool.down.stride, pool.across.stride}},
                {"pads", Integers{pool.down.padding, pool.across.padding, end_padding(pool.down),
                                  end_padding(pool.across)}}});
}

void padded_average_to_onnx(OnnxGraph& onnx, const Node& node, const Pooling& pool) {
  // OpenCV 4 ignores count_include_pad.
  const Index pad = pool.down.padding;
  const std::string padded =
      onnx.add("Pad", {onnx[node.inputs[0]], onnx.integers({0, 0, pad, pad, 0, 0, pad, pad})});
  onnx.define(node.outputs[0], onnx.add("AveragePool", {padded},
                                        {{"kernel_shape", Integers(2, pool.down.size)},
                                         {"strides", Integers(2, pool.down.stride)}}));
}

void global_pool_to_onnx(OnnxGraph& onnx, const Node& node, const std::string& op) {
  onnx.define(node.outputs[0], onnx.add("Flatten", {onnx.add(op, {onnx[node.inputs[0]]})}));
}

void upsample_to_onnx(OnnxGraph& onnx, const Node& node, int factor) {
  const auto times = static_cast<float>(factor);
  const Tensor scales = Tensor::from_floats({4}, std::array{1.0F, 1.0F, times, times});
  onnx.define(node.outputs[0],
              onnx.add("Resize", {onnx[node.inputs[0]], "", onnx.constant(scales)},
                       {{"mode", std::string("nearest")},
                        {"nearest_mode", std::string("floor")},
                        {"coordinate_transformation_mode", std::string("asymmetric")}}));
}

void gate_to_onnx(OnnxGraph& onnx, const Node& node) {
  const std::string gate =
      is_image(onnx, node.inputs[1]) ? onnx[node.inputs[1]] : as_pixels(onnx, node.inputs[1]);
  onnx.define(node.outputs[0], onnx.add("Mul", {onnx[node.inputs[0]], gate}));
}

void reshape_to_onnx(OnnxGraph& onnx, const Node& node) {
  const Type from = onnx.graph().type(node.inputs[0]);
  const Type to = onnx.graph().type(node.outputs[0]);
  const auto is_pixel_of = [](const Type& image, const Type& vectors) {
    return image.is_image() && vectors.shape.size() == 2 &&
           image.shape == Shape{vectors.shape[0], 1, 1, vectors.shape[1]};
  };
  const std::string x = onnx[node.inputs[0]];
  if (from == to) return onnx.define(node.outputs[0], x);
  if (is_pixel_of(from, to)) return onnx.define(node.outputs[0], onnx.add("Flatten", {x}));
  if (is_pixel_of(to, from)) return onnx.define(node.outputs[0], as_pixels(onnx, node.inputs[0]));
  Shape shape = to.shape;
  if (to.placement == Placement::sample) shape[0] = 0;
  define_in_graph_order(onnx, node.outputs[0],
                        onnx.reshape(in_graph_order(onnx, node.inputs[0]), shape));
}

void repeated_to_onnx(OnnxGraph& onnx, const Node& node, Tensor image) {
  const std::string shape =
      onnx.add("Concat", {onnx.batch(), onnx.integers({1, 1, 1})}, {{"axis", Index{0}}});
  onnx.define(node.outputs[0], onnx.add("Expand", {onnx.constant(std::move(image)), shape}));
}

void deformable_columns_to_onnx(OnnxGraph& onnx, const Node& node, const Pooling& windows) {
  const std::string x = onnx[node.inputs[0]];
  const std::string offsets = onnx[node.inputs[1]];
  const Index taps = Index{windows.down.size} * windows.across.size;
  const std::string grid =
      onnx.add("Concat",
               {tap_places(onnx, x, offsets, windows, 3), tap_places(onnx, x, offsets, windows, 2)},
               {{"axis", Index{4}}});
  // To GridSample, each tap is a row and each window a column.
  const std::string samples = onnx.add("GridSample", {x, onnx.reshape(grid, {0, taps, -1, 2})});
  const std::string mask = onnx.add("Sigmoid", {onnx.slice(offsets, 1, {2 * taps, 3 * taps})});
  const std::string weighed = onnx.add("Mul", {samples, onnx.reshape(mask, {0, 1, taps, -1})});
  const std::string shape = onnx.add(
      "Concat", {onnx.integers({0, windows.channels * taps}), onnx.dimensions(offsets, {2, 4})},
      {{"axis", Index{0}}});
  onnx.define(node.outputs[0], onnx.add("Reshape", {weighed, shape}));
}

std::string in_graph_order(OnnxGraph& onnx, Value value) {
  if (!is_image(onnx, value)) return onnx[value];
  return onnx.add("Transpose", {onnx[value]}, {{"perm", Integers{0, 2, 3, 1}}});
}

void define_in_graph_order(OnnxGraph& onnx, Value value, const std::string& name) {
  onnx.define(value, is_image(onnx, value)
                         ? onnx.add("Transpose", {name}, {{"perm", Integers{0, 3, 1, 2}}})
                         : name);
}

std::string by_channel(OnnxGraph& onnx, Value x, Value vector) {
  Shape shape = onnx.graph().type(vector).shape;
  if (is_image(onnx, x)) shape.resize(3, 1);
  return onnx.reshaped(onnx[vector], shape);
}

Index onnx_axis(const OnnxGraph& onnx, Value value, std::size_t axis) {
  constexpr std::array<Index, 4> kOfNhwc{0, 2, 3, 1};
  return is_image(onnx, value) ? kOfNhwc.at(axis) : static_cast<Index>(axis);
}

}  // namespace lockstep::graph
