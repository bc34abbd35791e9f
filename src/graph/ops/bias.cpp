#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/column_sums.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "graph/onnx/forms.hpp"

namespace lockstep::graph {
namespace {

template <class T>
struct AddToRows {
  const T* x;
  const float* bias;
  Index channels;
  T* y;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Index i = row * channels + c;
    device::store(y + i, device::load<W>(x + i) + device::load<W>(bias + c));
  }
};

struct BiasGradient final : Op {
  std::string_view name() const override { return "add_bias.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dy = lower[node.inputs[0]];
    const Operand sums = lower[node.outputs[0]];
    const device::ColumnExtent extent = lane_extent(lower, dy);
    lower.launch(
        "add_bias.gradient", dy.dtype,
        [=]<class T>(T, Binder& on) {
          sum_columns(on, extent,
                      ScaledColumnSums<T>{on.read<T>(dy), dy.columns(), 1, on.write<float>(sums)});
        },
        device::Stream::side);
  }
};

struct AddBias final : Op {
  std::string_view name() const override { return "add_bias"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand bias = lower[node.inputs[1]];
    const Operand y = lower[node.outputs[0]];
    lower.launch("add_bias", x.dtype, [=]<class T>(T, Binder& on) {
      device::map(on.queue(), x.rows(), x.columns(),
                  AddToRows<T>{on.read<T>(x), on.read<float>(bias), x.columns(), on.write<T>(y)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override { bias_to_onnx(onnx, node); }

  void derive(Backward& backward) const override {
    Graph& graph = backward.graph;
    const Type parts{DType::f32, graph.type(backward.node.inputs[1]).shape, Placement::lane};
    backward.of_input = {backward.gradient,
                         emit(graph, BiasGradient{}, {backward.gradient}, parts)};
  }
};

}  // namespace

Value add_bias(Graph& graph, Value x, Value bias) {
  const Type type = graph.type(x);
  require(type.placement == Placement::sample && type.shape.size() > 1 &&
              graph.type(bias) == Type{DType::f32, {type.shape.back()}, Placement::replicated},
          graph, "add_bias", "samples and an fp32 bias for their last dimension", {x, bias});
  return emit(graph, AddBias{}, {x, bias}, type);
}

}  // namespace lockstep::graph
