#include "graph/ops/batch_norm.hpp"

#include "graph/ops/activation.hpp"

namespace lockstep::graph {
namespace {

class Normalize final : public NormPassOp {
 public:
  /// `of_batch` says whether the statistics came from x.
  Normalize(bool of_batch, Activation activation)
      : NormPassOp(device::NormPass::output, activation), of_batch_(of_batch) {}

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    const bool fused = node.inputs[NormInputs::kResidual] || activation() != Activation::linear;
    if (of_batch_ || fused) return Op::to_onnx(onnx, node);
    batch_norm_to_onnx(onnx, node);
  }

  void derive(Backward& backward) const override { derive_norm(backward, *this, of_batch_); }

  std::optional<Node> absorb(const Node& self, const Node& next) const override {
    if (activation() != Activation::linear) return std::nullopt;
    Node fused = self;
    fused.outputs[0] = next.outputs.empty() ? Value{} : next.outputs[0];
    const bool has_residual = static_cast<bool>(self.inputs[NormInputs::kResidual]);
    if (const auto following = activation_of(*next.op)) {
      // The others' gradients need the sum, which the fused op does not keep.
      if (has_residual && following != Activation::relu) return std::nullopt;
      fused.op = std::make_shared<Normalize>(of_batch_, *following);
      return fused;
    }
    if (next.op->name() == "add" && !has_residual) {
      fused.inputs[NormInputs::kResidual] = next.inputs[next.inputs[0] == self.outputs[0] ? 1 : 0];
      return fused;
    }
    return std::nullopt;
  }

 private:
  bool of_batch_;
};

}  // namespace

Value batch_norm(Graph& graph, Value x, const BatchNormVariables& variables,
                 const BatchNormOptions& options) {
  const Type type = graph.type(x);
  require(type.placement == Placement::sample && type.shape.size() > 1, graph, "batch_norm",
          "samples with channels", {x});
  const Type per_channel{DType::f32, {type.shape.back()}, Placement::replicated};
  for (const Value value :
       {variables.scale, variables.shift, variables.running_mean, variables.running_variance}) {
    require(graph.type(value) == per_channel, graph, "batch_norm", "a variable for each channel",
            {x, value});
  }
  const bool of_batch =
      graph.training() && !options.frozen && !graph.info(variables.running_mean).frozen;
  const Value statistics = of_batch ? batch_statistics(graph, x, variables, options)
                                    : running_statistics(graph, variables, options);
  std::vector outputs{type};
  if (graph.training() && type.shape.back() % device::kWide == 0) {
    outputs.push_back({DType::u8, type.shape});
    outputs.back().shape.back() /= device::kWide;
  }
  std::vector inputs{x, statistics, variables.scale, variables.shift};
  inputs.resize(NormInputs::kCount);
  return graph.add(std::make_shared<Normalize>(of_batch, Activation::linear), inputs, outputs)[0];
}

}  // namespace lockstep::graph
