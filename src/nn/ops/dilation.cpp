#include "nn/ops/dilation.hpp"

#include <limits>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/onnx.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep::nn {
namespace {

/// One side of the images, before and after.
struct ParitySide {
  unsigned from;
  unsigned to;

  /// Where place `i` of the result comes from; negative in the gap.
  LOCKSTEP_HD int source(unsigned i) const {
    const int gap = static_cast<int>((from < to ? to : from) / 2);
    const int place = static_cast<int>(i);
    if (to < from) return place % 2 * (gap + 1) + place / 2;
    return place < gap ? 2 * place : 2 * (place - gap) - 1;
  }
};

template <class T>
struct MoveByParity {
  const T* x;
  ParitySide down;
  ParitySide across;
  Index channels;
  T* y;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const unsigned line = static_cast<unsigned>(row) / across.to;
    const int from_y = down.source(line % down.to);
    const int from_x = across.source(static_cast<unsigned>(row) % across.to);
    device::Pack<W> value{};
    if (from_y >= 0 && from_x >= 0) {
      const Index from = (Index{line / down.to} * down.from + from_y) * across.from + from_x;
      value = device::load<W>(x + from * channels + c);
    }
    device::store(y + row * channels + c, value);
  }
};

std::string separated_along(graph::OnnxGraph& onnx, const std::string& x, Index axis) {
  constexpr Index kEnd = std::numeric_limits<Index>::max();
  std::vector<Index> pads(8);
  pads[4 + axis] = 1;
  const std::string even =
      onnx.add("Pad", {onnx.slice(x, axis, {0, kEnd}, 2), onnx.integers(pads)});
  return onnx.add("Concat", {even, onnx.slice(x, axis, {1, kEnd}, 2)}, {{"axis", axis}});
}

std::string interleaved_along(graph::OnnxGraph& onnx, const std::string& x, Index axis,
                              Index length) {
  const ParitySide side{static_cast<unsigned>(length), static_cast<unsigned>(length - 1)};
  std::vector<Index> sources;
  sources.reserve(side.to);
  for (unsigned i = 0; i < side.to; ++i) sources.push_back(side.source(i));
  return onnx.add("Gather", {x, onnx.integers(sources)}, {{"axis", axis}});
}

/// Each direction is the other's derivative.
class Parities final : public graph::Op {
 public:
  explicit Parities(bool separates) : separates_(separates) {}

  std::string_view name() const override {
    return separates_ ? "separate_parities" : "interleave_parities";
  }

  graph::Value append(graph::Graph& graph, graph::Value x) const {
    graph::Type type = graph.type(x);
    require(type.placement == graph::Placement::sample && type.is_image() &&
                (separates_ || (type.shape[1] > 1 && type.shape[2] > 1)),
            graph, name(), "NHWC samples", {x});
    for (const int axis : {1, 2}) type.shape[axis] += separates_ ? 1 : -1;
    return emit(graph, Parities(separates_), {x}, type);
  }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const graph::Operand x = lower[node.inputs[0]];
    const graph::Operand y = lower[node.outputs[0]];
    const ParitySide down{static_cast<unsigned>(x.shape[1]), static_cast<unsigned>(y.shape[1])};
    const ParitySide across{static_cast<unsigned>(x.shape[2]), static_cast<unsigned>(y.shape[2])};
    lower.launch(std::string(name()), x.dtype, [=]<class T>(T, graph::Binder& on) {
      device::map(on.queue(), y.rows(), y.columns(),
                  MoveByParity<T>{on.read<T>(x), down, across, y.columns(), on.write<T>(y)});
    });
  }

  void to_onnx(graph::OnnxGraph& onnx, const graph::Node& node) const override {
    const std::string x = onnx[node.inputs[0]];
    if (separates_) {
      return onnx.define(node.outputs[0], separated_along(onnx, separated_along(onnx, x, 2), 3));
    }
    // OpenCV 4 cannot compute the order from a free size. The reshape refuses any other size.
    const Shape shape = onnx.graph().type(node.inputs[0]).shape;
    const std::string fixed = onnx.reshape(x, {0, shape[3], shape[1], shape[2]});
    onnx.define(node.outputs[0],
                interleaved_along(onnx, interleaved_along(onnx, fixed, 2, shape[1]), 3, shape[2]));
  }

  void derive(graph::Backward& backward) const override {
    backward.of_input[0] = Parities(!separates_).append(backward.graph, backward.gradient);
  }

 private:
  bool separates_;
};

}  // namespace

graph::Value separate_parities(graph::Graph& graph, graph::Value x) {
  return Parities(true).append(graph, x);
}

graph::Value interleave_parities(graph::Graph& graph, graph::Value x) {
  return Parities(false).append(graph, x);
}

}  // namespace lockstep::nn
