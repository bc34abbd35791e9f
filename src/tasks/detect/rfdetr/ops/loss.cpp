#include "tasks/detect/rfdetr/ops/loss.hpp"

#include <cmath>
#include <cstdint>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/math.hpp"
#include "lockstep/device/kernels/reduce_rows.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"
#include "lockstep/graph/query_ops.hpp"

#include "tasks/detect/ops/overlap.hpp"

namespace lockstep::tasks::detect::rfdetr {
namespace {

using Terms = device::Array<float, term_count>;

/// Queries and sets are numbered through all samples.
struct BoundSets {
  const float* logits;
  const float* boxes;
  const float* true_boxes;
  const std::int32_t* labels;
  Index classes;
  unsigned queries;
  unsigned sets;
  unsigned capacity;

  /// The row of a sample's `truth` among those of all samples.
  LOCKSTEP_HD Index truth_row(Index set, Index truth) const {
    return Index{static_cast<unsigned>(set) / sets} * capacity + truth;
  }
  LOCKSTEP_HD CentredBox box(Index query) const { return CentredBox::at(boxes + 4 * query); }
  LOCKSTEP_HD CentredBox true_box(Index row) const { return CentredBox::at(true_boxes + 4 * row); }
  LOCKSTEP_HD float true_logit(Index query, Index row) const {
    return logits[query * classes + labels[row]];
  }
  /// What a matched query's score is drawn to: score^(1/4) IoU^(3/4), as a constant.
  LOCKSTEP_HD float target(Index query, Index row) const {
    const float root = sqrtf(iou(box(query), true_box(row)));
    return fmaxf(sqrtf(sqrtf(device::sigmoid(true_logit(query, row))) * root) * root, 0.01F);
  }
};

/// The first four inputs of each op here are those of a SetProblem.
struct SetOperands {
  SetOperands(graph::Lowering& lower, const graph::Node& node, Index set_size)
      : logits(lower[node.inputs[0]]),
        boxes(lower[node.inputs[1]]),
        true_boxes(lower[node.inputs[2]]),
        labels(lower[node.inputs[3]]),
        queries(set_size) {}

  BoundSets bind(graph::Binder& on) const {
    return {on.read<float>(logits),
            on.read<float>(boxes),
            on.read<float>(true_boxes),
            on.read<std::int32_t>(labels),
            logits.columns(),
            static_cast<unsigned>(queries),
            static_cast<unsigned>(logits.shape[1] / queries),
            static_cast<unsigned>(labels.columns())};
  }

  graph::Operand logits;
  graph::Operand boxes;
  graph::Operand true_boxes;
  graph::Operand labels;
  Index queries;
};

LOCKSTEP_HD float l1_distance(const CentredBox& a, const CentredBox& b) {
  return fabsf(a.x - b.x) + fabsf(a.y - b.y) + fabsf(a.width - b.width) +
         fabsf(a.height - b.height);
}

/// The focal loss of a score that should be 0.
LOCKSTEP_HD float focal_loss(float logit) {
  const float score = device::sigmoid(logit);
  return score * score * device::softplus(logit);
}

LOCKSTEP_HD float focal_slope(float logit) {
  const float score = device::sigmoid(logit);
  return score * score * fmaf(2 * (1 - score), device::softplus(logit), score);
}

/// A row for each truth of each set.
struct PairCosts {
  BoundSets in;
  TermWeights weights;
  float* costs;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index column) const {
    const Index set = static_cast<unsigned>(row) / in.capacity;
    const Index truth = in.truth_row(set, row - set * in.capacity);
    device::Pack<W> result{};
    LOCKSTEP_ROLLED
    for (int k = 0; k < W && in.labels[truth] >= 0; ++k) {
      const Index query = set * in.queries + column + k;
      const float logit = in.true_logit(query, truth);
      result[k] =
          weights.classes * (0.25F * focal_loss(-logit) - 0.75F * focal_loss(logit)) +
          weights.l1 * l1_distance(in.box(query), in.true_box(truth)) -
          weights.giou * overlap(OverlapKind::giou, in.box(query), in.true_box(truth)).value;
    }
    device::store(costs + row * in.queries + column, result);
  }
};

class MatchingCosts final : public graph::Op {
 public:
  explicit MatchingCosts(const TermWeights& weights) : weights_(weights) {}

  std::string_view name() const override { return "matching_costs"; }
  bool stops_gradient() const override { return true; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const graph::Operand costs = lower[node.outputs[0]];
    const SetOperands in(lower, node, costs.columns());
    lower.launch("matching_costs", [=, weights = weights_](graph::Binder& on) {
      device::map(on.queue(), costs.rows(), costs.columns(),
                  PairCosts{in.bind(on), weights, on.write<float>(costs)});
    });
  }

 private:
  TermWeights weights_;
};

/// Every score's loss as if its query had no truth.
struct FocalLosses {
  const float* logits;
  float* losses;

  template <int W>
  LOCKSTEP_HD void at(Index /*row*/, Index i) const {
    const auto logit = device::load<W>(logits + i);
    device::store(losses + i, device::generate<W>([&](int k) { return focal_loss(logit[k]); }));
  }
};

struct SumOfSet {
  using Total = Terms;
  BoundSets in;
  const std::int32_t* matches;
  const float* focal_losses;
  float* sums;

  LOCKSTEP_HD static Terms nothing() { return {}; }
  LOCKSTEP_HD static Terms merge(const Terms& a, const Terms& b) {
    return {{a[0] + b[0], a[1] + b[1], a[2] + b[2]}};
  }

  LOCKSTEP_HD Terms term(Index set, Index column) const {
    const Index query = set * in.queries + column;
    const Index truth = in.truth_row(set, matches[query]);
    const Index label = matches[query] < 0 ? -1 : in.labels[truth];
    float others = 0;
    for (Index c = 0; c < in.classes; ++c) {
      others += c == label ? 0 : focal_losses[query * in.classes + c];
    }
    if (label < 0) return {{others, 0, 0}};
    const float logit = in.true_logit(query, truth);
    return {{others + fmaf(-in.target(query, truth), logit, device::softplus(logit)),
             l1_distance(in.box(query), in.true_box(truth)),
             1 - overlap(OverlapKind::giou, in.box(query), in.true_box(truth)).value}};
  }

  LOCKSTEP_HD void finish(Index set, const Terms& total) const {
    for (Index i = 0; i < term_count; ++i) sums[set * term_count + i] = total[i];
  }
};

/// A row for each set.
struct FocalSlopes {
  const float* logits;
  const float* dsums;
  Index columns;
  float* dlogits;

  template <int W>
  LOCKSTEP_HD void at(Index set, Index c) const {
    const auto logit = device::load<W>(logits + set * columns + c);
    const float factor = dsums[set * term_count + class_term];
    device::store(dlogits + set * columns + c,
                  device::generate<W>([&](int k) { return factor * focal_slope(logit[k]); }));
  }
};

/// Gives a query's box its gradient, and replaces that of its truth's class.
struct MatchedSlopes {
  BoundSets in;
  const std::int32_t* matches;
  const float* dsums;
  float* dlogits;
  float* dboxes;

  LOCKSTEP_HD void operator()(Index query) const {
    CentredBox slope;
    if (matches[query] >= 0) {
      const Index set = static_cast<unsigned>(query) / in.queries;
      const Index truth = in.truth_row(set, matches[query]);
      const float* factors = dsums + set * term_count;
      dlogits[query * in.classes + in.labels[truth]] =
          factors[class_term] *
          (device::sigmoid(in.true_logit(query, truth)) - in.target(query, truth));
      const auto sign = [](float x) { return x == 0 ? 0 : copysignf(1, x); };
      const CentredBox off = in.box(query) + -1.0F * in.true_box(truth);
      slope =
          factors[l1_term] *
              CentredBox{sign(off.x), sign(off.y), sign(off.width), sign(off.height)} +
          -factors[giou_term] * overlap(OverlapKind::giou, in.box(query), in.true_box(truth)).slope;
    }
    device::store(dboxes + 4 * query,
                  device::Pack<4>{{slope.x, slope.y, slope.width, slope.height}});
  }
};

/// Further inputs: the matches and the sums' gradient.
struct SetLossesGradient final : graph::Op {
  std::string_view name() const override { return "set_losses.gradient"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const graph::Operand matches = lower[node.inputs[4]];
    const graph::Operand dsums = lower[node.inputs[5]];
    const graph::Operand dlogits = lower[node.outputs[0]];
    const graph::Operand dboxes = lower[node.outputs[1]];
    const SetOperands in(lower, node, matches.columns());
    const Index columns = dlogits.size() / matches.rows();
    lower.launch(std::string(name()), [=](graph::Binder& on) {
      device::map(on.queue(), matches.rows(), columns,
                  FocalSlopes{on.read<float>(in.logits), on.read<float>(dsums), columns,
                              on.write<float>(dlogits)});
      device::for_each(
          on.queue(), matches.size(),
          MatchedSlopes{in.bind(on), on.read<std::int32_t>(matches), on.read<float>(dsums),
                        on.write<float>(dlogits), on.write<float>(dboxes)});
    });
  }
};

/// A further input: the matches.
struct SetLosses final : graph::Op {
  std::string_view name() const override { return "set_losses"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const graph::Operand matches = lower[node.inputs[4]];
    const graph::Operand sums = lower[node.outputs[0]];
    const SetOperands in(lower, node, matches.columns());
    lower.launch("set_losses", [=](graph::Binder& on) {
      auto* losses = static_cast<float*>(on.scratch(in.logits.bytes()));
      device::map(on.queue(), 1, in.logits.size(), FocalLosses{on.read<float>(in.logits), losses});
      device::reduce_rows(
          on.queue(), matches.rows(), matches.columns(),
          SumOfSet{in.bind(on), on.read<std::int32_t>(matches), losses, on.write<float>(sums)});
    });
  }

  void derive(graph::Backward& backward) const override {
    graph::Graph& graph = backward.graph;
    std::vector<graph::Value> inputs = backward.node.inputs;
    inputs.push_back(backward.gradient);
    std::ranges::copy(graph.add(std::make_shared<SetLossesGradient>(), inputs,
                                {graph.type(inputs[0]), graph.type(inputs[1])}),
                      backward.of_input.begin());
  }
};

struct CountTruths {
  using Total = Index;
  const std::int32_t* labels;
  Index groups;
  float* share;

  LOCKSTEP_HD static Index nothing() { return 0; }
  LOCKSTEP_HD static Index merge(Index a, Index b) { return a + b; }
  LOCKSTEP_HD Index term(Index /*row*/, Index i) const { return labels[i] >= 0 ? groups : 0; }
  LOCKSTEP_HD void finish(Index /*row*/, Index count) const {
    *share = 1 / fmaxf(static_cast<float>(count), 1);
  }
};

class PerTruth final : public graph::Op {
 public:
  explicit PerTruth(Index groups) : groups_(groups) {}

  std::string_view name() const override { return "per_truth"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const graph::Operand labels = lower[node.inputs[0]];
    const graph::Operand share = lower[node.outputs[0]];
    lower.launch("per_truth", [=, groups = groups_](graph::Binder& on) {
      device::reduce_rows(
          on.queue(), 1, labels.size(),
          CountTruths{on.read<std::int32_t>(labels), groups, on.write<float>(share)});
    });
  }

 private:
  Index groups_;
};

/// [N, sets].
Shape sets_of(const graph::Graph& graph, const SetProblem& problem) {
  const auto& [logits, boxes, true_boxes, labels, queries] = problem;
  const Shape shape = graph.type(logits).shape;
  const Index capacity = graph.type(labels).shape.back();
  require(shape.size() == 3 && shape[1] % queries == 0 &&
              graph.type(logits) == graph::Type{DType::f32, shape} &&
              graph.type(boxes) == graph::Type{DType::f32, {shape[0], shape[1], 4}} &&
              graph.type(true_boxes) == graph::Type{DType::f32, {shape[0], capacity, 4}},
          graph, "a set loss", "fp32 logits and boxes of whole sets, and truths",
          {logits, boxes, true_boxes, labels});
  return {shape[0], shape[1] / queries};
}

}  // namespace

graph::Value match_queries(graph::Graph& graph, const SetProblem& problem,
                           const TermWeights& weights) {
  const auto& [logits, boxes, true_boxes, labels, queries] = problem;
  Shape shape = sets_of(graph, problem);
  shape.insert(shape.end(), {graph.type(labels).shape.back(), queries});
  const graph::Value costs =
      emit(graph, MatchingCosts(weights), {logits, boxes, true_boxes, labels},
           {DType::f32, shape, graph::Placement::sample, graph::Layout::plain});
  return assign_rows(graph, costs, labels);
}

graph::Value set_losses(graph::Graph& graph, const SetProblem& problem, graph::Value matches) {
  Shape shape = sets_of(graph, problem);
  shape.push_back(term_count);
  return emit(graph, SetLosses{},
              {problem.logits, problem.boxes, problem.true_boxes, problem.labels, matches},
              {DType::f32, shape});
}

graph::Value per_truth(graph::Graph& graph, graph::Value labels, Index groups) {
  return emit(graph, PerTruth(groups), {gather(graph, labels)},
              {DType::f32, {}, graph::Placement::replicated});
}

}  // namespace lockstep::tasks::detect::rfdetr
