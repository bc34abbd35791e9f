#include "graph/ops/batch_norm.hpp"

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"

#include "graph/ops/activation.hpp"

namespace lockstep::graph {
namespace {

template <class T, class Activator>
struct NormAddActivate {
  ChannelNorms norms;
  const T* x;
  const T* residual;
  Activator activator;
  T* y;
  std::uint8_t* signs;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Index i = row * norms.channels + c;
    auto value = norms.output(norms.centred(device::load<W>(x + i), c), c);
    // Rounded wherever the separate ops would have stored it.
    if (residual != nullptr) value = device::rounded<T>(value) + device::load<W>(residual + i);
    if (activator.kind != Activation::linear) value = activator.value(device::rounded<T>(value));
    device::store(y + i, value);
    if (signs != nullptr) signs[i / W] = pack_signs(value);
  }
};

class Normalize final : public Op {
 public:
  explicit Normalize(NormKind kind) : kind_(kind) {}

  std::string_view name() const override { return "batch_norm"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[NormInputs::kX]];
    const Operand statistics = lower[node.inputs[NormInputs::kStatistics]];
    const Operand shift = lower[node.inputs[NormInputs::kShift]];
    const Operand residual = lower[node.inputs[NormInputs::kResidual]];
    const Operand y = lower[node.outputs[0]];
    const Operand signs = lower[signs_of(node, kind_)];
    const Activation activation = kind_.activation;
    std::string label = residual ? "batch_norm+add" : "batch_norm";
    if (activation != Activation::linear) label += fmt::format("+{}", to_string(activation));
    lower.launch(label, x.dtype, [=]<class T>(T, Binder& on) {
      const ChannelNorms norms{on.read<float>(statistics), on.read<float>(shift), x.columns()};
      with_activator(activation, [&]<class A>(A activator) {
        device::map(on.queue(), x.rows(), x.columns(),
                    NormAddActivate<T, A>{norms, on.read<T>(x), on.read<T>(residual), activator,
                                          on.write<T>(y), on.write<std::uint8_t>(signs)});
      });
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    const bool fused = node.inputs[NormInputs::kResidual] || kind_.activation != Activation::linear;
    if (kind_.of_batch || fused) return Op::to_onnx(onnx, node);
    batch_norm_to_onnx(onnx, node);
  }

  void derive(Backward& backward) const override { derive_norm(backward, kind_); }

  std::optional<Node> absorb(const Node& self, const Node& next) const override {
    if (kind_.activation != Activation::linear) return std::nullopt;
    Node fused = self;
    fused.outputs[0] = next.outputs.empty() ? Value{} : next.outputs[0];
    const bool has_residual = static_cast<bool>(self.inputs[NormInputs::kResidual]);
    if (const auto activation = activation_of(*next.op)) {
      // The others' gradients need the sum, which the fused op does not keep.
      if (has_residual && activation != Activation::relu) return std::nullopt;
      fused.op = std::make_shared<Normalize>(NormKind{kind_.of_batch, *activation});
      return fused;
    }
    if (next.op->name() == "add" && !has_residual) {
      fused.inputs[NormInputs::kResidual] = next.inputs[next.inputs[0] == self.outputs[0] ? 1 : 0];
      return fused;
    }
    return std::nullopt;
  }

 private:
  NormKind kind_;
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
  return graph.add(std::make_shared<Normalize>(NormKind{.of_batch = of_batch}),
                   {x, statistics, variables.scale, variables.shift, Value{}}, outputs)[0];
}

}  // namespace lockstep::graph
