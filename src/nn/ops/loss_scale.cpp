#include "nn/ops/loss_scale.hpp"

#include <cfloat>
#include <cmath>

#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep::nn {
namespace {

using graph::Binder;
using graph::Operand;

// The first two are PyTorch's.
constexpr float kFirstScale = 65536;
constexpr float kStepsToDouble = 2000;
constexpr float kSmallestScale = 0x1p-14F;
constexpr float kLargestScale = 0x1p40F;

struct FlagOverflow {
  const float* gradients;
  float* flag;

  template <int W>
  LOCKSTEP_HD void at(Index /*row*/, Index i) const {
    const auto values = device::load<W>(gradients + i);
    bool finite = true;
    for (int k = 0; k < W; ++k) finite = finite && fabsf(values[k]) <= FLT_MAX;
    // Whoever writes, writes the same.
    if (!finite) *static_cast<volatile float*>(flag) = 1;
  }
};

struct AnyOverflow final : graph::Op {
  std::string_view name() const override { return "any_overflow"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    flag_overflow(lower, lower[node.inputs[0]], lower[node.outputs[0]]);
  }
};

struct NextScale {
  const float* overflow;
  float* scale;
  float* clean_steps;

  LOCKSTEP_HD void operator()(Index /*only*/) const {
    *clean_steps += 1;
    if (*overflow == 0 && *clean_steps < kStepsToDouble) return;
    *scale = *overflow == 0 ? fminf(*scale * 2, kLargestScale) : fmaxf(*scale / 2, kSmallestScale);
    *clean_steps = 0;
  }
};

struct AdaptLossScale final : graph::Op {
  std::string_view name() const override { return "adapt_loss_scale"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand overflow = lower[node.inputs[0]];
    const Operand scale = lower[node.inputs[1]];
    const Operand clean_steps = lower[node.inputs[2]];
    lower.launch("adapt_loss_scale", [=](Binder& on) {
      device::for_each(on.queue(), 1,
                       NextScale{on.read<float>(overflow), on.write<float>(scale),
                                 on.write<float>(clean_steps)});
    });
  }
};

}  // namespace

graph::Value loss_scale(graph::Graph& graph) {
  return graph.variable(
      {"loss_scale", {}, graph::Role::optimizer, graph::Init::constant(kFirstScale)});
}

void flag_overflow(graph::Lowering& lower, const Operand& gradients, const Operand& flag) {
  lower.launch("any_overflow", [=](Binder& on) {
    device::fill_bytes(on.queue(), on.write(flag), {}, flag.bytes());
    device::map(on.queue(), 1, gradients.size(),
                FlagOverflow{on.read<float>(gradients), on.write<float>(flag)});
  });
}

graph::Value any_overflow(graph::Graph& graph, graph::Value gradients) {
  return emit(graph, AnyOverflow{}, {gradients}, {DType::f32, {}, graph::Placement::replicated});
}

void adapt_loss_scale(graph::Graph& graph, graph::Value overflow) {
  const graph::Value clean_steps = graph.variable({"clean_steps", {}, graph::Role::optimizer});
  graph.add(std::make_shared<AdaptLossScale>(), {overflow, loss_scale(graph), clean_steps}, {});
}

}  // namespace lockstep::nn
