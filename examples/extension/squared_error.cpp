#include "squared_error.hpp"

#include <lockstep/device/kernels/map.hpp>
#include <lockstep/graph/lowering.hpp>
#include <lockstep/graph/op.hpp>

namespace graph = lockstep::graph;
using lockstep::Index;

namespace {

// The arithmetic, written once for the CPU and the GPU. With `dy` it gives the gradient.
struct Kernel {
  const float* x;
  const std::int32_t* labels;
  const float* dy;
  Index classes;
  float* y;

  LOCKSTEP_HD void operator()(Index i) const {
    const float error = x[i] - (labels[i / classes] == i % classes ? 1.0F : 0.0F);
    y[i] = dy == nullptr ? error * error : 2 * error * dy[i];
  }
};

struct SquaredError final : graph::Op {
  std::string_view name() const override { return "squared_error"; }

  // An operand holds this rank's samples only.
  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const graph::Operand x = lower[node.inputs[0]];
    const graph::Operand labels = lower[node.inputs[1]];
    const graph::Operand dy = lower[node.inputs[2]];
    const graph::Operand y = lower[node.outputs[0]];
    lower.launch("squared_error", [=](graph::Binder& on) {
      lockstep::device::for_each(on.queue(), x.size(),
                                 Kernel{on.read<float>(x), on.read<std::int32_t>(labels),
                                        on.read<float>(dy), x.columns(), on.write<float>(y)});
    });
  }

  void derive(graph::Backward& backward) const override {
    const graph::Value x = backward.node.inputs[0];
    backward.of_input[0] =
        emit(backward.graph, SquaredError{}, {x, backward.node.inputs[1], backward.gradient},
             backward.graph.type(x));
  }
};

}  // namespace

graph::Value squared_error(graph::Graph& graph, graph::Value x, graph::Value labels) {
  require(graph.type(x).dtype == lockstep::DType::f32, graph, "squared_error", "fp32", {x});
  return emit(graph, SquaredError{}, {x, labels, {}}, graph.type(x));
}
