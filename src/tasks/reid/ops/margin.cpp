#include <cmath>
#include <cstdint>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/math.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "tasks/reid/ops/circle.hpp"
#include "tasks/reid/ops/heads.hpp"

namespace lockstep::tasks::reid {
namespace {

using graph::Binder;
using graph::Operand;

struct ApplyMargin {
  Margin options;
  float cos_margin;
  float sin_margin;
  const float* cosines;
  const std::int32_t* labels;
  Index classes;
  float* logits;
  float* slopes;

  LOCKSTEP_HD ValueAndSlope widen_angle(float cosine) const {
    // The slope of acos is infinite at the ends.
    constexpr float kMost = 1 - 1e-7F;
    const float inside = device::clamp(cosine, -kMost, kMost);
    const float sine = sqrtf((1 - inside) * (1 + inside));
    return {inside * cos_margin - sine * sin_margin,
            inside == cosine ? cos_margin + inside / sine * sin_margin : 0};
  }

  LOCKSTEP_HD ValueAndSlope logit(float cosine, bool own) const {
    if (options.kind == Margin::Kind::circle) return circle_score(cosine, own, options.margin);
    if (!own) return {cosine, 1};
    if (options.kind == Margin::Kind::arc) return widen_angle(cosine);
    return {cosine - options.margin, 1};
  }

  LOCKSTEP_HD void operator()(Index i) const {
    const ValueAndSlope result = logit(cosines[i], i % classes == labels[i / classes]);
    logits[i] = options.scale * result.value;
    slopes[i] = options.scale * result.slope;
  }
};

class MarginLogits final : public graph::Op {
 public:
  explicit MarginLogits(const Margin& margin) : margin_(margin) {}

  std::string_view name() const override { return "margin_logits"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand cosines = lower[node.inputs[0]];
    const Operand labels = lower[node.inputs[1]];
    const Operand logits = lower[node.outputs[0]];
    const Operand slopes = lower[node.outputs[1]];
    lower.launch(std::string(name()), [=, options = margin_](Binder& on) {
      device::for_each(
          on.queue(), cosines.size(),
          ApplyMargin{options, std::cos(options.margin), std::sin(options.margin),
                      on.read<float>(cosines), on.read<std::int32_t>(labels), cosines.columns(),
                      on.write<float>(logits), on.write<float>(slopes)});
    });
  }

  void derive(graph::Backward& backward) const override {
    backward.of_input[0] = multiply(backward.graph, backward.gradient, backward.node.outputs[1]);
  }

 private:
  Margin margin_;
};

}  // namespace

graph::Value margin_logits(graph::Graph& graph, graph::Value cosines, graph::Value labels,
                           const Margin& margin) {
  const graph::Type type = graph.type(cosines);
  require(type.dtype == DType::f32 && type.shape.size() == 2 &&
              graph.type(labels) == graph::Type{DType::i32, {type.shape[0]}, type.placement},
          graph, "margin_logits", "fp32 cosines [N, C] and int32 labels [N]", {cosines, labels});
  return graph.add(std::make_shared<MarginLogits>(margin), {cosines, labels}, {type, type})[0];
}

}  // namespace lockstep::tasks::reid
