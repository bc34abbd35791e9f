#include "tasks/reid/ops/triplet.hpp"

#include <cmath>
#include <cstdint>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep::tasks::reid {
namespace {

using graph::Binder;
using graph::Operand;

/// The two samples that give an anchor its loss; -1 where it has none.
struct Chosen {
  std::int32_t positive;
  std::int32_t negative;
};

struct MineAnchor {
  const float* distances;
  const std::int32_t* labels;
  int count;
  float margin;
  float* losses;
  Chosen* chosen;

  LOCKSTEP_HD void operator()(Index anchor) const {
    Chosen hardest{-1, -1};
    float farthest = -INFINITY;
    float nearest = INFINITY;
    float nan_if_any = 0;
    for (int j = 0; j < count; ++j) {
      const float distance = distances[anchor * count + j];
      const bool same = labels[j] == labels[anchor];
      nan_if_any += 0 * distance;
      if (same && distance > farthest) {
        farthest = distance;
        hardest.positive = j;
      } else if (!same && distance < nearest) {
        nearest = distance;
        hardest.negative = j;
      }
    }
    const float excess = farthest - nearest + margin;
    losses[anchor] = (excess > 0 ? excess : 0.0F) + nan_if_any;
    chosen[anchor] = excess > 0 ? hardest : Chosen{-1, -1};
  }
};

struct ToChosenPairs {
  const float* dlosses;
  const Chosen* chosen;
  Index count;
  float* ddistances;

  LOCKSTEP_HD void operator()(Index pair) const {
    const Index anchor = pair / count;
    float gradient = 0;
    if (pair % count == chosen[anchor].positive) gradient = dlosses[anchor];
    if (pair % count == chosen[anchor].negative) gradient = -dlosses[anchor];
    ddistances[pair] = gradient;
  }
};

struct TripletsGradient final : graph::Op {
  std::string_view name() const override { return "hardest_triplets.gradient"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand dlosses = lower[node.inputs[0]];
    const Operand chosen = lower[node.inputs[1]];
    const Operand ddistances = lower[node.outputs[0]];
    lower.launch(std::string(name()), [=](Binder& on) {
      device::for_each(on.queue(), ddistances.size(),
                       ToChosenPairs{on.read<float>(dlosses), on.read<Chosen>(chosen),
                                     dlosses.size(), on.write<float>(ddistances)});
    });
  }
};

class Triplets final : public graph::Op {
 public:
  explicit Triplets(float margin) : margin_(margin) {}

  std::string_view name() const override { return "hardest_triplets"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand distances = lower[node.inputs[0]];
    const Operand labels = lower[node.inputs[1]];
    const Operand losses = lower[node.outputs[0]];
    const Operand chosen = lower[node.outputs[1]];
    lower.launch(std::string(name()), [=, margin = margin_](Binder& on) {
      device::for_each(on.queue(), losses.size(),
                       MineAnchor{on.read<float>(distances), on.read<std::int32_t>(labels),
                                  static_cast<int>(losses.size()), margin, on.write<float>(losses),
                                  on.write<Chosen>(chosen)});
    });
  }

  void derive(graph::Backward& backward) const override {
    backward.of_input[0] =
        emit(backward.graph, TripletsGradient{}, {backward.gradient, backward.node.outputs[1]},
             backward.graph.type(backward.node.inputs[0]));
  }

 private:
  float margin_;
};

}  // namespace

graph::Value hardest_triplets(graph::Graph& graph, graph::Value distances, graph::Value labels,
                              float margin) {
  constexpr auto kWhole = graph::Placement::replicated;
  const Index count = element_count(graph.type(labels).shape);
  require(graph.type(distances) == graph::Type{DType::f32, {count, count}, kWhole} &&
              graph.type(labels) == graph::Type{DType::i32, {count}, kWhole},
          graph, "hardest_triplets", "gathered distances and labels", {distances, labels});
  return graph.add(std::make_shared<Triplets>(margin), {distances, labels},
                   {{DType::f32, {count}, kWhole}, {DType::i32, {count, 2}, kWhole}})[0];
}

}  // namespace lockstep::tasks::reid
