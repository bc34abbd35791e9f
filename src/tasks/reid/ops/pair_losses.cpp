#include <cmath>

#include "tasks/reid/ops/circle.hpp"
#include "tasks/reid/ops/row_loss.hpp"

namespace lockstep::tasks::reid {
namespace {

/// A triplet's loss, from how much farther its positive is than its negative.
LOCKSTEP_HD ValueAndSlope hinge(float gap, float margin) {
  if (margin == 0) return {device::softplus(gap), device::sigmoid(gap)};
  return gap + margin > 0 ? ValueAndSlope{gap + margin, 1} : ValueAndSlope{0, 0};
}

struct HardTriplet {
  struct Hardest {
    /// A positive's distance, or the opposite of a negative's.
    float hardness;
    int column;

    LOCKSTEP_HD Hardest with(const Hardest& other) const {
      const bool stays =
          hardness == other.hardness ? column < other.column : hardness > other.hardness;
      return stays ? *this : other;
    }
  };
  struct Total {
    Hardest positive;
    Hardest negative;
  };

  float margin;

  LOCKSTEP_HD static Total nothing() { return {{-INFINITY, -1}, {-INFINITY, -1}}; }
  LOCKSTEP_HD static Total merge(const Total& a, const Total& b) {
    return {a.positive.with(b.positive), a.negative.with(b.negative)};
  }
  LOCKSTEP_HD static Total term(const Entry& pair) {
    if (pair.relation == Relation::negative)
      return {nothing().positive, {-pair.value, pair.column}};
    return {{pair.value, pair.column}, nothing().negative};
  }

  LOCKSTEP_HD ValueAndSlope cost(const Total& row) const {
    return hinge(row.positive.hardness + row.negative.hardness, margin);
  }
  LOCKSTEP_HD float loss(const Total& row) const { return cost(row).value; }
  LOCKSTEP_HD float slope(const Total& row, const Entry& pair) const {
    if (pair.column == row.positive.column) return cost(row).slope;
    return pair.column == row.negative.column ? -cost(row).slope : 0;
  }
};

/// One softmax over an anchor's positives, and one over its negatives.
struct TwoSoftmaxes {
  struct Total {
    Softmax positives;
    Softmax negatives;
  };

  LOCKSTEP_HD static Total nothing() { return {Softmax::empty(), Softmax::empty()}; }
  LOCKSTEP_HD static Total merge(const Total& a, const Total& b) {
    return {a.positives.with(b.positives), a.negatives.with(b.negatives)};
  }
  LOCKSTEP_HD static Total only(bool positive, const Softmax& term) {
    return positive ? Total{term, Softmax::empty()} : Total{Softmax::empty(), term};
  }
};

struct WeightedTriplet : TwoSoftmaxes {
  float margin;

  LOCKSTEP_HD static Total term(const Entry& pair) {
    const bool positive = pair.relation != Relation::negative;
    return only(positive, Softmax::of(positive ? pair.value : -pair.value, pair.value));
  }

  /// fast-reid adds 1e-6 to the negatives' unshifted denominator, so their weights fade beyond a
  /// distance of 14. AGW's published figures come from that.
  LOCKSTEP_HD static Softmax faded_negatives(const Total& row) {
    constexpr float kLogOfAMillionth = -13.815511F;
    return row.negatives.with(Softmax::of(kLogOfAMillionth));
  }

  LOCKSTEP_HD ValueAndSlope cost(const Total& row) const {
    return hinge(row.positives.mean() - faded_negatives(row).mean(), margin);
  }
  LOCKSTEP_HD float loss(const Total& row) const { return cost(row).value; }
  LOCKSTEP_HD float slope(const Total& row, const Entry& pair) const {
    const float distance = pair.value;
    if (pair.relation != Relation::negative) {
      const Softmax& positives = row.positives;
      return cost(row).slope * positives.share(distance) * (1 + (distance - positives.mean()));
    }
    const Softmax negatives = faded_negatives(row);
    return -cost(row).slope * negatives.share(-distance) * (1 - (distance - negatives.mean()));
  }
};

LOCKSTEP_HD bool is_another(const Entry& pair) {
  return pair.relation == Relation::positive || pair.relation == Relation::negative;
}

/// Circle and cosface.
struct SoftPairs : TwoSoftmaxes {
  PairLoss options;

  LOCKSTEP_HD ValueAndSlope logit(const Entry& pair) const {
    const bool positive = pair.relation == Relation::positive;
    const ValueAndSlope score =
        options.kind == PairLoss::Kind::circle
            ? circle_score(pair.value, positive, options.margin)
            : ValueAndSlope{positive ? pair.value : pair.value + options.margin, 1};
    const float factor = positive ? -options.gamma : options.gamma;
    return {factor * score.value, factor * score.slope};
  }

  LOCKSTEP_HD Total term(const Entry& pair) const {
    if (!is_another(pair)) return nothing();
    return only(pair.relation == Relation::positive, Softmax::of(logit(pair).value));
  }

  LOCKSTEP_HD static ValueAndSlope cost(const Total& row) {
    return hinge(row.positives.log_sum() + row.negatives.log_sum(), 0);
  }
  LOCKSTEP_HD static float loss(const Total& row) { return cost(row).value; }
  LOCKSTEP_HD float slope(const Total& row, const Entry& pair) const {
    if (!is_another(pair)) return 0;
    const Softmax& side = pair.relation == Relation::positive ? row.positives : row.negatives;
    const ValueAndSlope own = logit(pair);
    return cost(row).slope * side.share(own.value) * own.slope;
  }
};

/// As in Wang et al., Cross-Batch Memory for Embedding Learning (2020).
struct Contrastive : device::RowSum {
  float margin;

  LOCKSTEP_HD ValueAndSlope cost(const Entry& pair) const {
    constexpr float kSame = 1 - 1e-5F;
    if (pair.relation == Relation::positive && pair.value < kSame) return {1 - pair.value, -1};
    if (pair.relation == Relation::negative && pair.value > margin) return {pair.value, 1};
    return {0, 0};
  }

  LOCKSTEP_HD float term(const Entry& pair) const { return cost(pair).value; }
  LOCKSTEP_HD static float loss(float sum) { return sum; }
  LOCKSTEP_HD float slope(float /*sum*/, const Entry& pair) const { return cost(pair).slope; }
};

}  // namespace

graph::Value triplet_losses(graph::Graph& graph, graph::Value distances, graph::Value relations,
                            Mining mining, float margin) {
  if (mining == Mining::hard) {
    return row_losses(graph, "hard_triplets", HardTriplet{margin}, distances, relations);
  }
  return row_losses(graph, "weighted_triplets", WeightedTriplet{{}, margin}, distances, relations);
}

graph::Value pair_losses(graph::Graph& graph, graph::Value cosines, graph::Value relations,
                         const PairLoss& loss) {
  if (loss.kind == PairLoss::Kind::contrastive) {
    return row_losses(graph, "contrastive", Contrastive{{}, loss.margin}, cosines, relations);
  }
  return row_losses(graph, "soft_pairs", SoftPairs{{}, loss}, cosines, relations);
}

}  // namespace lockstep::tasks::reid
