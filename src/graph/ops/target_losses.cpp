#include "lockstep/graph/target_losses.hpp"

#include <cfloat>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/math.hpp"
#include "lockstep/device/kernels/reduce_rows.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep::graph {
namespace {

/// loss = log(sum exp z) sum t - sum t z, in one pass.
struct SoftSampleLoss {
  struct Total {
    float largest;
    /// The sum of exp(z - largest).
    float exponentials;
    float weighted;
    float mass;
  };

  const float* logits;
  const float* targets;
  Index classes;
  float* loss;
  float* log_partition;
  float* mass;

  LOCKSTEP_HD static Total nothing() { return {-FLT_MAX, 0, 0, 0}; }

  LOCKSTEP_HD static Total merge(const Total& a, const Total& b) {
    const Total high = a.largest < b.largest ? b : a;
    const Total low = a.largest < b.largest ? a : b;
    return {high.largest, high.exponentials + low.exponentials * expf(low.largest - high.largest),
            a.weighted + b.weighted, a.mass + b.mass};
  }

  LOCKSTEP_HD Total term(Index sample, Index c) const {
    const float z = logits[sample * classes + c];
    const float target = targets[sample * classes + c];
    return {z, 1, target * z, target};
  }

  LOCKSTEP_HD void finish(Index sample, const Total& total) const {
    const float logarithm = logf(total.exponentials);
    log_partition[sample] = total.largest + logarithm;
    mass[sample] = total.mass;
    loss[sample] = fmaf(total.mass, total.largest, -total.weighted) + total.mass * logarithm;
  }
};

struct SoftLogitGradient {
  const float* dloss;
  const float* logits;
  const float* targets;
  const float* log_partition;
  const float* mass;
  Index classes;
  float* dlogits;

  LOCKSTEP_HD void operator()(Index i) const {
    const Index sample = i / classes;
    const float probability = expf(logits[i] - log_partition[sample]);
    dlogits[i] = dloss[sample] * fmaf(mass[sample], probability, -targets[i]);
  }
};

class SoftCrossEntropyGradient final : public Op {
 public:
  std::string_view name() const override { return "soft_cross_entropy.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dloss = lower[node.inputs[0]];
    const Operand logits = lower[node.inputs[1]];
    const Operand targets = lower[node.inputs[2]];
    const Operand log_partition = lower[node.inputs[3]];
    const Operand mass = lower[node.inputs[4]];
    const Operand dlogits = lower[node.outputs[0]];
    lower.launch("soft_cross_entropy.gradient", [=](Binder& on) {
      device::for_each(
          on.queue(), logits.size(),
          SoftLogitGradient{on.read<float>(dloss), on.read<float>(logits), on.read<float>(targets),
                            on.read<float>(log_partition), on.read<float>(mass), logits.columns(),
                            on.write<float>(dlogits)});
    });
  }
};

class SoftCrossEntropy final : public Op {
 public:
  std::string_view name() const override { return "soft_cross_entropy"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand logits = lower[node.inputs[0]];
    const Operand targets = lower[node.inputs[1]];
    const Operand loss = lower[node.outputs[0]];
    const Operand log_partition = lower[node.outputs[1]];
    const Operand mass = lower[node.outputs[2]];
    lower.launch("soft_cross_entropy", [=](Binder& on) {
      device::reduce_rows(on.queue(), logits.rows(), logits.columns(),
                          SoftSampleLoss{on.read<float>(logits), on.read<float>(targets),
                                         logits.columns(), on.write<float>(loss),
                                         on.write<float>(log_partition), on.write<float>(mass)});
    });
  }

  void derive(Backward& backward) const override {
    const Node& node = backward.node;
    backward.of_input[0] =
        emit(backward.graph, SoftCrossEntropyGradient(),
             {backward.gradient, node.inputs[0], node.inputs[1], node.outputs[1], node.outputs[2]},
             backward.graph.type(node.inputs[0]));
  }
};

struct BinarySampleLoss {
  struct Total {
    float sum;
  };

  const float* logits;
  const float* present;
  const float* absent;
  Index classes;
  float* loss;

  LOCKSTEP_HD static Total nothing() { return {0}; }
  LOCKSTEP_HD static Total merge(const Total& a, const Total& b) { return {a.sum + b.sum}; }

  LOCKSTEP_HD Total term(Index sample, Index c) const {
    const Index i = sample * classes + c;
    return {present[i] * device::softplus(-logits[i]) + absent[i] * device::softplus(logits[i])};
  }

  LOCKSTEP_HD void finish(Index sample, const Total& total) const {
    loss[sample] = total.sum / static_cast<float>(classes);
  }
};

struct BinaryLogitGradient {
  const float* dloss;
  const float* logits;
  const float* present;
  const float* absent;
  Index classes;
  float* dlogits;

  LOCKSTEP_HD void operator()(Index i) const {
    const float slope =
        absent[i] * device::sigmoid(logits[i]) - present[i] * device::sigmoid(-logits[i]);
    dlogits[i] = dloss[i / classes] * slope / static_cast<float>(classes);
  }
};

class BinaryCrossEntropyGradient final : public Op {
 public:
  std::string_view name() const override { return "binary_cross_entropy.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dloss = lower[node.inputs[0]];
    const Operand logits = lower[node.inputs[1]];
    const Operand present = lower[node.inputs[2]];
    const Operand absent = lower[node.inputs[3]];
    const Operand dlogits = lower[node.outputs[0]];
    lower.launch("binary_cross_entropy.gradient", [=](Binder& on) {
      device::for_each(on.queue(), logits.size(),
                       BinaryLogitGradient{on.read<float>(dloss), on.read<float>(logits),
                                           on.read<float>(present), on.read<float>(absent),
                                           logits.columns(), on.write<float>(dlogits)});
    });
  }
};

class BinaryCrossEntropy final : public Op {
 public:
  std::string_view name() const override { return "binary_cross_entropy"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand logits = lower[node.inputs[0]];
    const Operand present = lower[node.inputs[1]];
    const Operand absent = lower[node.inputs[2]];
    const Operand loss = lower[node.outputs[0]];
    lower.launch("binary_cross_entropy", [=](Binder& on) {
      device::reduce_rows(
          on.queue(), logits.rows(), logits.columns(),
          BinarySampleLoss{on.read<float>(logits), on.read<float>(present), on.read<float>(absent),
                           logits.columns(), on.write<float>(loss)});
    });
  }

  void derive(Backward& backward) const override {
    const Node& node = backward.node;
    backward.of_input[0] = emit(backward.graph, BinaryCrossEntropyGradient(),
                                {backward.gradient, node.inputs[0], node.inputs[1], node.inputs[2]},
                                backward.graph.type(node.inputs[0]));
  }
};

}  // namespace

Value soft_cross_entropy(Graph& graph, Value logits, Value targets) {
  const Type type = graph.type(logits);
  require(type.dtype == DType::f32 && type.shape.size() == 2 && graph.type(targets) == type, graph,
          "soft_cross_entropy", "fp32 logits and targets [N, C]", {logits, targets});
  const Type per_sample{DType::f32, {type.shape[0]}, type.placement};
  return graph.add(std::make_shared<SoftCrossEntropy>(), {logits, targets},
                   {per_sample, per_sample, per_sample})[0];
}

Value binary_cross_entropy(Graph& graph, Value logits, Value present, Value absent) {
  const Type type = graph.type(logits);
  require(type.dtype == DType::f32 && type.shape.size() == 2 && graph.type(present) == type &&
              graph.type(absent) == type,
          graph, "binary_cross_entropy", "fp32 logits and targets [N, C]",
          {logits, present, absent});
  return emit(graph, BinaryCrossEntropy(), {logits, present, absent},
              {DType::f32, {type.shape[0]}, type.placement});
}

}  // namespace lockstep::graph
