#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/column_sums.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "graph/onnx/forms.hpp"
#include "graph/ops/windows.hpp"

namespace lockstep::graph {
namespace {

/// The reverse of ScaledColumnSums: every row of a group gets the group's row, times `factor`.
template <class T>
struct SpreadRows {
  const float* per_group;
  unsigned rows_per_group;
  Index columns;
  float factor;
  T* result;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Index group = static_cast<unsigned>(row) / rows_per_group;
    const auto value = device::load<W>(per_group + group * columns + c);
    device::store(result + row * columns + c,
                  device::generate<W>([&](int i) { return value[i] * factor; }));
  }
};

/// `large` as one group of rows for each row of `small`.
device::ColumnExtent extent_of(const Operand& large, const Operand& small, Index columns) {
  return {small.size() / columns, large.size() / small.size(), columns};
}

class Spread final : public Op {
 public:
  Spread(Index columns, float factor) : columns_(columns), factor_(factor) {}

  std::string_view name() const override { return "mean.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dy = lower[node.inputs[0]];
    const Operand dx = lower[node.outputs[0]];
    const device::ColumnExtent extent = extent_of(dx, dy, columns_);
    const float factor = factor_;
    lower.launch("mean.gradient", dx.dtype, [=]<class T>(T, Binder& on) {
      device::map(on.queue(), extent.groups * extent.rows, extent.columns,
                  SpreadRows<T>{on.read<float>(dy), static_cast<unsigned>(extent.rows),
                                extent.columns, factor, on.write<T>(dx)});
    });
  }

 private:
  Index columns_;
  float factor_;
};

/// The sum of `count` terms, or a lane's share of it, over `count`.
class Mean final : public Op {
 public:
  Mean(Index columns, Index count) : columns_(columns), factor_(1 / static_cast<float>(count)) {}

  std::string_view name() const override { return "mean"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand y = lower[node.outputs[0]];
    const device::ColumnExtent extent = extent_of(x, y, columns_);
    const float factor = factor_;
    lower.launch("mean", x.dtype, [=]<class T>(T, Binder& on) {
      sum_columns(on, extent,
                  ScaledColumnSums<T>{on.read<T>(x), extent.columns, factor, on.write<float>(y)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    if (onnx.graph().type(node.outputs[0]).shape.empty()) return Op::to_onnx(onnx, node);
    global_pool_to_onnx(onnx, node, "GlobalAveragePool");
  }

  void derive(Backward& backward) const override {
    backward.of_input[0] = emit(backward.graph, Spread(columns_, factor_), {backward.gradient},
                                backward.graph.type(backward.node.inputs[0]));
  }

 private:
  Index columns_;
  float factor_;
};

}  // namespace

Value mean(Graph& graph, Value x) {
  const Type type = graph.type(x);
  require(type.dtype == DType::f32 && type.placement != Placement::lane, graph, "mean",
          "an fp32 sample or replicated value", {x});
  const Mean op(1, element_count(type.shape));
  if (type.placement == Placement::replicated) {
    return emit(graph, op, {x}, {DType::f32, {}, Placement::replicated});
  }
  return lane_sum(graph, emit(graph, op, {x}, {DType::f32, {}, Placement::lane}));
}

Value global_average_pool(Graph& graph, Value x) {
  const Shape shape = require_images(graph, "global_average_pool", x).shape;
  return emit(graph, Mean(shape[3], shape[1] * shape[2]), {x}, {DType::f32, {shape[0], shape[3]}});
}

}  // namespace lockstep::graph
