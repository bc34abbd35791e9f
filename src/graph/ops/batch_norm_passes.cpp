#include <algorithm>
#include <array>

#include "lockstep/device/kernels/norm_passes.hpp"

#include "graph/ops/activation.hpp"
#include "graph/ops/batch_norm.hpp"

namespace lockstep::graph {

using device::NormPass;

std::string_view NormPassOp::name() const {
  static constexpr std::array kNames{"batch_norm.moments", "batch_norm", "batch_norm.gradient_sums",
                                     "batch_norm.gradient"};
  return kNames.at(static_cast<std::size_t>(pass_));
}

Value NormPassOp::signs_of(const Node& node) const {
  const bool ends_block = activation_ == Activation::relu && node.inputs[NormInputs::kResidual];
  return ends_block && node.outputs.size() > 1 ? node.outputs[1] : Value{};
}

NormBinding NormPassOp::bind(Lowering& lower, const Node& node) const {
  std::array<Operand, NormInputs::kCount> in;
  std::ranges::transform(node.inputs, in.begin(), [&](Value value) { return lower[value]; });
  const bool sums = pass_ == NormPass::moments || pass_ == NormPass::gradient_sums;
  const auto output = [&](std::size_t i) {
    return i < node.outputs.size() ? lower[node.outputs[i]] : Operand{};
  };
  const Operand result = output(sums ? 1 : 0);
  const Operand chunks = sums ? output(0) : Operand{};
  const Operand residual_chunks = output(2);
  const Operand signs = lower[signs_of(node)];
  const Index channels = (sums ? chunks : in[NormInputs::kX]).columns();
  return [=, rectifies = activation_ == Activation::relu](Binder& on) {
    const auto* signs_read = on.read<std::uint8_t>(in[NormInputs::kSigns]);
    return device::NormOperands{
        .channels = channels,
        .rectifies = rectifies,
        .x = on.read(in[NormInputs::kX]),
        .statistics = on.read<float>(in[NormInputs::kStatistics]),
        .shift = on.read<float>(in[NormInputs::kShift]),
        .residual = on.read(in[NormInputs::kResidual]),
        .residual_statistics = on.read<float>(in[NormInputs::kResidualStatistics]),
        .residual_shift = on.read<float>(in[NormInputs::kResidualShift]),
        .dy = on.read(in[NormInputs::kDy]),
        .second_dy = on.read(in[NormInputs::kSecondDy]),
        .signs = signs ? on.write<std::uint8_t>(signs) : const_cast<std::uint8_t*>(signs_read),
        .y = on.read(in[NormInputs::kY]),
        .correction = on.read<float>(in[NormInputs::kCorrection]),
        .result = on.write(result),
        .chunks = on.write<float>(chunks),
        .residual_chunks = on.write<float>(residual_chunks)};
  };
}

void NormPassOp::lower(Lowering& lower, const Node& node) const {
  std::string label(name());
  if (pass_ == NormPass::output) {
    if (node.inputs[NormInputs::kResidual]) label += "+add";
    if (activation_ != Activation::linear) label += fmt::format("+{}", to_string(activation_));
  }
  const Operand x = lower[node.inputs[NormInputs::kX]];
  const Index lanes = lower.local_lanes();
  lower.launch(label, [=, op = *this, operands = bind(lower, node)](Binder& on) {
    if (op.suits_convolution()) {
      run_norm_pass(on.queue(), op.pass(), x.dtype, lanes, x.rows() / lanes, operands(on));
    } else {
      run_norm_pass(on.queue(), op.pass(), x.dtype, lanes, x.rows() / lanes, operands(on),
                    Activator{op.activation()});
    }
  });
}

Type chunks_of(const Graph& graph, Value x) {
  const Shape shape = graph.type(x).shape;
  const Index lane_rows = element_count(shape) / shape.back() / graph.lanes().count();
  return {DType::f32, {ceil_div(lane_rows, device::kChunkRows), 2, shape.back()}, Placement::lane};
}

}  // namespace lockstep::graph
