#include <cmath>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/reduce_rows.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

#include "tasks/reid/ops/triplet.hpp"

namespace lockstep::tasks::reid {
namespace {

using graph::Binder;
using graph::Operand;

/// A distance is clamped to this, and then has no gradient.
constexpr float kLeastDistance = 1e-6F;

/// From differences: |a|^2 + |b|^2 - 2ab would cancel for the close pairs that matter.
struct PairDistance : device::RowSum {
  const float* features;
  unsigned count;
  Index width;
  float* distances;

  LOCKSTEP_HD float term(Index pair, Index k) const {
    const auto index = static_cast<unsigned>(pair);
    const float gap = features[index / count * width + k] - features[index % count * width + k];
    return gap * gap;
  }
  LOCKSTEP_HD void finish(Index pair, float squares) const {
    const float distance = sqrtf(squares);
    distances[pair] = distance < kLeastDistance ? kLeastDistance : distance;
  }
};

struct PullsOnFeature {
  const float* ddistances;
  const float* distances;
  const float* features;
  Index count;
  Index width;
  float* dfeatures;

  template <int W>
  LOCKSTEP_HD void at(Index i, Index k) const {
    const auto own = device::load<W>(features + i * width + k);
    device::Pack<W> sum{};
    for (Index j = 0; j < count; ++j) {
      const float pull = ddistances[i * count + j] + ddistances[j * count + i];
      if (pull == 0 || distances[i * count + j] <= kLeastDistance) continue;
      const float factor = pull / distances[i * count + j];
      const auto other = device::load<W>(features + j * width + k);
      sum = device::generate<W>([&](int w) { return fmaf(factor, own[w] - other[w], sum[w]); });
    }
    device::store(dfeatures + i * width + k, sum);
  }
};

struct DistancesGradient final : graph::Op {
  std::string_view name() const override { return "pairwise_distances.gradient"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand ddistances = lower[node.inputs[0]];
    const Operand distances = lower[node.inputs[1]];
    const Operand features = lower[node.inputs[2]];
    const Operand dfeatures = lower[node.outputs[0]];
    lower.launch(std::string(name()), [=](Binder& on) {
      device::map(on.queue(), features.rows(), features.columns(),
                  PullsOnFeature{on.read<float>(ddistances), on.read<float>(distances),
                                 on.read<float>(features), features.rows(), features.columns(),
                                 on.write<float>(dfeatures)});
    });
  }
};

struct Distances final : graph::Op {
  std::string_view name() const override { return "pairwise_distances"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand features = lower[node.inputs[0]];
    const Operand distances = lower[node.outputs[0]];
    lower.launch(std::string(name()), [=](Binder& on) {
      device::reduce_rows(on.queue(), distances.size(), features.columns(),
                          PairDistance{{},
                                       on.read<float>(features),
                                       static_cast<unsigned>(features.rows()),
                                       features.columns(),
                                       on.write<float>(distances)});
    });
  }

  void derive(graph::Backward& backward) const override {
    const graph::Value features = backward.node.inputs[0];
    backward.of_input[0] = emit(backward.graph, DistancesGradient{},
                                {backward.gradient, backward.node.outputs[0], features},
                                backward.graph.type(features));
  }
};

}  // namespace

graph::Value pairwise_distances(graph::Graph& graph, graph::Value features) {
  const graph::Type type = graph.type(features);
  require(type.placement == graph::Placement::replicated && type.dtype == DType::f32 &&
              type.shape.size() == 2,
          graph, "pairwise_distances", "gathered fp32 features", {features});
  return emit(graph, Distances{}, {features},
              {DType::f32, {type.shape[0], type.shape[0]}, graph::Placement::replicated});
}

}  // namespace lockstep::tasks::reid
