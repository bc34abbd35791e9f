#include <cmath>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/reduce_rows.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

#include "tasks/reid/ops/losses.hpp"

namespace lockstep::tasks::reid {
namespace {

using graph::Binder;
using graph::Operand;

/// A distance is clamped to this, and then has no gradient.
constexpr float kLeastDistance = 1e-6F;

/// What is made of a squared distance: its root, or offset + factor times it.
struct Form {
  bool root = true;
  float factor = 1;
  float offset = 0;

  LOCKSTEP_HD float of(float squares) const {
    if (!root) return fmaf(factor, squares, offset);
    const float distance = sqrtf(squares);
    return distance < kLeastDistance ? kLeastDistance : distance;
  }

  /// The gradient of one feature, as a multiple of its difference from the other.
  LOCKSTEP_HD float along_difference(float gradient, float result) const {
    if (!root) return 2 * factor * gradient;
    return result <= kLeastDistance ? 0 : gradient / result;
  }
};

/// From differences: |a|^2 + |b|^2 - 2ab would cancel for the close pairs that matter.
struct PairDistance : device::RowSum {
  Form form;
  const float* features;
  unsigned count;
  Index width;
  float* distances;

  LOCKSTEP_HD float term(Index pair, Index k) const {
    const auto index = static_cast<unsigned>(pair);
    const float gap = features[index / count * width + k] - features[index % count * width + k];
    return gap * gap;
  }
  LOCKSTEP_HD void finish(Index pair, float squares) const { distances[pair] = form.of(squares); }
};

struct PullsOnFeature {
  Form form;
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
      if (pull == 0) continue;
      const float factor = form.along_difference(pull, distances[i * count + j]);
      const auto other = device::load<W>(features + j * width + k);
      sum = device::generate<W>([&](int w) { return fmaf(factor, own[w] - other[w], sum[w]); });
    }
    device::store(dfeatures + i * width + k, sum);
  }
};

class DistancesGradient final : public graph::Op {
 public:
  explicit DistancesGradient(Form form) : form_(form) {}

  std::string_view name() const override { return "pairwise_distances.gradient"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand ddistances = lower[node.inputs[0]];
    const Operand distances = lower[node.inputs[1]];
    const Operand features = lower[node.inputs[2]];
    const Operand dfeatures = lower[node.outputs[0]];
    lower.launch(std::string(name()), [=, form = form_](Binder& on) {
      device::map(on.queue(), features.rows(), features.columns(),
                  PullsOnFeature{form, on.read<float>(ddistances), on.read<float>(distances),
                                 on.read<float>(features), features.rows(), features.columns(),
                                 on.write<float>(dfeatures)});
    });
  }

 private:
  Form form_;
};

class Distances final : public graph::Op {
 public:
  explicit Distances(Form form) : form_(form) {}

  std::string_view name() const override { return "pairwise_distances"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand features = lower[node.inputs[0]];
    const Operand distances = lower[node.outputs[0]];
    lower.launch(std::string(name()), [=, form = form_](Binder& on) {
      device::reduce_rows(on.queue(), distances.size(), features.columns(),
                          PairDistance{{},
                                       form,
                                       on.read<float>(features),
                                       static_cast<unsigned>(features.rows()),
                                       features.columns(),
                                       on.write<float>(distances)});
    });
  }

  void derive(graph::Backward& backward) const override {
    const graph::Value features = backward.node.inputs[0];
    backward.of_input[0] = emit(backward.graph, DistancesGradient(form_),
                                {backward.gradient, backward.node.outputs[0], features},
                                backward.graph.type(features));
  }

 private:
  Form form_;
};

graph::Value pairwise(graph::Graph& graph, graph::Value features, Form form) {
  const graph::Type type = graph.type(features);
  require(type.placement == graph::Placement::replicated && type.dtype == DType::f32 &&
              type.shape.size() == 2,
          graph, "pairwise_distances", "gathered fp32 features", {features});
  return emit(graph, Distances(form), {features},
              {DType::f32, {type.shape[0], type.shape[0]}, graph::Placement::replicated});
}

}  // namespace

graph::Value pairwise_distances(graph::Graph& graph, graph::Value features) {
  return pairwise(graph, features, {});
}

graph::Value pairwise_squares(graph::Graph& graph, graph::Value features, float factor,
                              float offset) {
  return pairwise(graph, features, {false, factor, offset});
}

}  // namespace lockstep::tasks::reid
