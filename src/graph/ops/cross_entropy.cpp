#include <cfloat>
#include <cmath>
#include <cstdint>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/reduce_rows.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

namespace lockstep::graph {
namespace {

/// The target distribution, which sums to 1.
struct Targets {
  float on_label;
  float elsewhere;

  LOCKSTEP_HD float of(Index c, std::int32_t label) const {
    return c == label ? on_label : elsewhere;
  }
};

/// loss = log(sum exp z) - sum target z, in one pass.
struct SampleLoss {
  struct Total {
    float largest;
    /// The sum of exp(z - largest).
    float exponentials;
    float weighted;
  };

  Targets targets;
  const float* logits;
  const std::int32_t* labels;
  Index classes;
  float* loss;
  float* log_partition;

  LOCKSTEP_HD static Total nothing() { return {-FLT_MAX, 0, 0}; }

  LOCKSTEP_HD static Total merge(const Total& a, const Total& b) {
    const Total high = a.largest < b.largest ? b : a;
    const Total low = a.largest < b.largest ? a : b;
    return {high.largest, high.exponentials + low.exponentials * expf(low.largest - high.largest),
            a.weighted + b.weighted};
  }

  LOCKSTEP_HD Total term(Index sample, Index c) const {
    const float z = logits[sample * classes + c];
    return {z, 1, targets.of(c, labels[sample]) * z};
  }

  LOCKSTEP_HD void finish(Index sample, const Total& total) const {
    const float logarithm = logf(total.exponentials);
    log_partition[sample] = total.largest + logarithm;
    loss[sample] = (total.largest - total.weighted) + logarithm;
  }
};

struct LogitGradient {
  Targets targets;
  const float* dloss;
  const float* logits;
  const std::int32_t* labels;
  const float* log_partition;
  Index classes;
  float* dlogits;

  LOCKSTEP_HD void operator()(Index i) const {
    const Index sample = i / classes;
    const float probability = expf(logits[i] - log_partition[sample]);
    dlogits[i] = dloss[sample] * (probability - targets.of(i % classes, labels[sample]));
  }
};

class CrossEntropyGradient final : public Op {
 public:
  explicit CrossEntropyGradient(Targets targets) : targets_(targets) {}

  std::string_view name() const override { return "cross_entropy.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dloss = lower[node.inputs[0]];
    const Operand logits = lower[node.inputs[1]];
    const Operand labels = lower[node.inputs[2]];
    const Operand log_partition = lower[node.inputs[3]];
    const Operand dlogits = lower[node.outputs[0]];
    lower.launch("cross_entropy.gradient", [=, targets = targets_](Binder& on) {
      device::for_each(on.queue(), logits.size(),
                       LogitGradient{targets, on.read<float>(dloss), on.read<float>(logits),
                                     on.read<std::int32_t>(labels), on.read<float>(log_partition),
                                     logits.columns(), on.write<float>(dlogits)});
    });
  }

 private:
  Targets targets_;
};

class CrossEntropy final : public Op {
 public:
  explicit CrossEntropy(Targets targets) : targets_(targets) {}

  std::string_view name() const override { return "cross_entropy"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand logits = lower[node.inputs[0]];
    const Operand labels = lower[node.inputs[1]];
    const Operand loss = lower[node.outputs[0]];
    const Operand log_partition = lower[node.outputs[1]];
    lower.launch("cross_entropy", [=, targets = targets_](Binder& on) {
      device::reduce_rows(
          on.queue(), logits.rows(), logits.columns(),
          SampleLoss{targets, on.read<float>(logits), on.read<std::int32_t>(labels),
                     logits.columns(), on.write<float>(loss), on.write<float>(log_partition)});
    });
  }

  void derive(Backward& backward) const override {
    const Node& node = backward.node;
    backward.of_input[0] =
        emit(backward.graph, CrossEntropyGradient(targets_),
             {backward.gradient, node.inputs[0], node.inputs[1], node.outputs[1]},
             backward.graph.type(node.inputs[0]));
  }

 private:
  Targets targets_;
};

Targets smoothed(Index classes, float epsilon, Smoothing smoothing) {
  if (classes == 1) return {1, 0};
  const auto count = static_cast<float>(classes);
  if (smoothing == Smoothing::other_classes) return {1 - epsilon, epsilon / (count - 1)};
  return {1 - epsilon + epsilon / count, epsilon / count};
}

}  // namespace

Value cross_entropy(Graph& graph, Value logits, Value labels, float epsilon, Smoothing smoothing) {
  const Type type = graph.type(logits);
  require(type.dtype == DType::f32 && type.shape.size() == 2 &&
              graph.type(labels) == Type{DType::i32, {type.shape[0]}, type.placement},
          graph, "cross_entropy", "fp32 logits [N, C] and int32 labels [N]", {logits, labels});
  const Type per_sample{DType::f32, {type.shape[0]}, type.placement};
  return graph.add(std::make_shared<CrossEntropy>(smoothed(type.shape[1], epsilon, smoothing)),
                   {logits, labels}, {per_sample, per_sample})[0];
}

}  // namespace lockstep::graph
