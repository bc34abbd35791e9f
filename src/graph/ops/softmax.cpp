#include "lockstep/device/kernels/each_row.hpp"
#include "lockstep/device/kernels/math.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/token_ops.hpp"

#include "graph/onnx/forms.hpp"

namespace lockstep::graph {
namespace {

template <class T>
struct SoftmaxOfRow {
  const T* x;
  Index columns;
  T* y;

  template <int W>
  LOCKSTEP_HD void at(Index row, const device::Row<W>& across) const {
    const auto scores = [&](int c) { return device::load<W>(x + row * columns + c); };
    const float largest = across.largest(scores);
    const auto weights = [&](int c) { return device::exp_below(scores(c), largest); };
    const float total = across.sum(weights);
    across.each([&](int c) { device::store(y + row * columns + c, weights(c) * (1 / total)); });
  }
};

template <class T>
struct ThroughSoftmax {
  const T* dy;
  const T* y;
  Index columns;
  T* dx;

  template <int W>
  LOCKSTEP_HD void at(Index row, const device::Row<W>& across) const {
    const Index first = row * columns;
    const float mean = across.sum(
        [&](int c) { return device::load<W>(dy + first + c) * device::load<W>(y + first + c); });
    across.each([&](int c) {
      const auto gradient = device::load<W>(dy + first + c);
      const auto share = device::load<W>(y + first + c);
      device::store(dx + first + c,
                    device::generate<W>([&](int k) { return share[k] * (gradient[k] - mean); }));
    });
  }
};

struct SoftmaxGradient final : Op {
  std::string_view name() const override { return "softmax.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dy = lower[node.inputs[0]];
    const Operand y = lower[node.inputs[1]];
    const Operand dx = lower[node.outputs[0]];
    lower.launch("softmax.gradient", y.dtype, [=]<class T>(T, Binder& on) {
      device::each_row(
          on.queue(), y.rows(), y.columns(),
          ThroughSoftmax<T>{on.read<T>(dy), on.read<T>(y), y.columns(), on.write<T>(dx)});
    });
  }
};

struct Softmax final : Op {
  std::string_view name() const override { return "softmax"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand y = lower[node.outputs[0]];
    lower.launch("softmax", x.dtype, [=]<class T>(T, Binder& on) {
      device::each_row(on.queue(), x.rows(), x.columns(),
                       SoftmaxOfRow<T>{on.read<T>(x), x.columns(), on.write<T>(y)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    const Value x = node.inputs[0];
    onnx.same_as(node, "Softmax",
                 {{"axis", onnx_axis(onnx, x, onnx.graph().type(x).shape.size() - 1)}});
  }

  void derive(Backward& backward) const override {
    const Value y = backward.node.outputs[0];
    backward.of_input[0] =
        emit(backward.graph, SoftmaxGradient{}, {backward.gradient, y}, backward.graph.type(y));
  }
};

}  // namespace

Value softmax(Graph& graph, Value x) {
  const Type type = graph.type(x);
  require(type.is_whole_along(type.shape.size() - 1), graph, "softmax",
          "sample or replicated values with channels", {x});
  return emit(graph, Softmax{}, {x}, type);
}

}  // namespace lockstep::graph
