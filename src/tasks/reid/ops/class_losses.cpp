#include "tasks/reid/ops/row_loss.hpp"

namespace lockstep::tasks::reid {
namespace {

/// What a loss needs to know of a sample's logits.
struct OfLogits {
  struct Total {
    Softmax classes;
    /// The logit of its class, and the sum of the others.
    float own;
    float others;

    LOCKSTEP_HD float log_probability() const { return classes.log_share(own); }
  };

  LOCKSTEP_HD static Total nothing() { return {Softmax::empty(), 0, 0}; }
  LOCKSTEP_HD static Total merge(const Total& a, const Total& b) {
    return {a.classes.with(b.classes), a.own + b.own, a.others + b.others};
  }
  LOCKSTEP_HD static Total term(const Entry& logit) {
    const bool own = logit.relation == Relation::positive;
    return {Softmax::of(logit.value), own ? logit.value : 0, own ? 0 : logit.value};
  }
};

struct Focal : OfLogits {
  float alpha;
  float gamma;

  LOCKSTEP_HD float focus(float miss) const {
    return alpha * (gamma == 0 ? 1 : device::exp(gamma * device::log(miss)));
  }

  LOCKSTEP_HD float loss(const Total& row) const {
    return -focus(1 - row.classes.share(row.own)) * row.log_probability();
  }

  LOCKSTEP_HD float slope(const Total& row, const Entry& logit) const {
    const float hit = row.classes.share(row.own);
    const float miss = 1 - hit;
    // -ln(p) / (1 - p) tends to 1 as p does.
    const float ratio = miss > 0 ? -row.log_probability() / miss : 1;
    const float target = logit.relation == Relation::positive ? 1 : 0;
    return focus(miss) * (1 + gamma * hit * ratio) * (row.classes.share(logit.value) - target);
  }
};

struct AdaptiveSmoothing : OfLogits {
  float alpha;
  float other_classes;

  LOCKSTEP_HD float smoothing(const Total& row) const { return alpha * row.classes.share(row.own); }

  LOCKSTEP_HD float loss(const Total& row) const {
    return smoothing(row) * (row.own - row.others / other_classes) - row.log_probability();
  }

  LOCKSTEP_HD float slope(const Total& row, const Entry& logit) const {
    const float target =
        logit.relation == Relation::positive ? 1 - smoothing(row) : smoothing(row) / other_classes;
    return row.classes.share(logit.value) - target;
  }
};

}  // namespace

graph::Value focal_losses(graph::Graph& graph, graph::Value logits, graph::Value relations,
                          float alpha, float gamma) {
  return row_losses(graph, "focal", Focal{{}, alpha, gamma}, logits, relations);
}

graph::Value adaptive_cross_entropy(graph::Graph& graph, graph::Value logits,
                                    graph::Value relations, float alpha) {
  const auto others = static_cast<float>(graph.type(logits).shape.back() - 1);
  const auto formula =
      others > 0 ? AdaptiveSmoothing{{}, alpha, others} : AdaptiveSmoothing{{}, 0, 1};
  return row_losses(graph, "adaptive_cross_entropy", formula, logits, relations);
}

}  // namespace lockstep::tasks::reid
