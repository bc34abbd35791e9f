#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "graph/lane_tree.hpp"

namespace lockstep::graph {
namespace {

struct LaneSum final : Op {
  std::string_view name() const override { return "lane_sum"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand sum = lower[node.outputs[0]];
    const Tree tree = gather_tree(lower, lower[node.inputs[0]], sum.size(), Adder{});
    lower.launch("lane_sum", [=](Binder& on) {
      device::for_each(on.queue(), sum.size(),
                       FoldInto<Adder>{tree.bind(on), {}, on.write<float>(sum)});
    });
  }

  void derive(Backward& backward) const override { backward.of_input[0] = backward.gradient; }
};

}  // namespace

Value lane_sum(Graph& graph, Value parts) {
  const Type type = graph.type(parts);
  require(type.placement == Placement::lane && type.dtype == DType::f32, graph, "lane_sum",
          "fp32 parts per lane", {parts});
  return emit(graph, LaneSum{}, {parts}, {DType::f32, type.shape, Placement::replicated});
}

}  // namespace lockstep::graph
