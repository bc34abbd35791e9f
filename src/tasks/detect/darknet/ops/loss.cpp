#include "tasks/detect/darknet/ops/loss.hpp"

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/sum_rows.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

#include "tasks/detect/darknet/ops/box_step.hpp"
#include "tasks/detect/ops/yolo_grid.hpp"

// Each slot gathers the truths that it answers for, so nothing is scattered.
namespace lockstep::tasks::darknet {
namespace {

using detect::CentredBox;
using detect::kFirstClass;
using detect::kObjectness;
using detect::logit_entropy;
using detect::Slot;
using detect::YoloGrid;
using graph::Binder;
using graph::Operand;

constexpr Index kBoxTerm = 0;
constexpr Index kObjectTerm = 1;
constexpr Index kClassTerm = 2;
constexpr Index kTerms = 3;

/// What the forward pass finds a slot to be.
enum class CellRole : std::uint8_t { background, close, object };

struct BoxLoss {
  float value = 0;
  /// By the four logits.
  CentredBox slope;
};

LOCKSTEP_HD float sigmoid_slope(float logit) {
  const float share = device::sigmoid(logit);
  return share * (1 - share);
}

/// With `new_coords`, Darknet's steps are for a layer's sigmoids, and go back through them.
LOCKSTEP_HD CentredBox through_sigmoids(const CentredBox& step, const CentredBox& logits) {
  return {step.x * sigmoid_slope(logits.x), step.y * sigmoid_slope(logits.y),
          step.width * sigmoid_slope(logits.width), step.height * sigmoid_slope(logits.height)};
}

LOCKSTEP_HD CentredBox clipped_to(const CentredBox& step, float bound) {
  return {device::clamp(step.x, -bound, bound), device::clamp(step.y, -bound, bound),
          device::clamp(step.width, -bound, bound), device::clamp(step.height, -bound, bound)};
}

/// The arithmetic of both passes.
template <class T>
struct Judge {
  YoloGrid grid;
  LossOptions options;
  const T* logits;
  detect::Truths truths;

  /// Whether one of the slot's truths before `end` is of this class.
  LOCKSTEP_HD bool has_class(Index sample, Slot slot, int label, Index end) const {
    for (Index truth = truths.first(sample); truth < end && truths.has(sample, truth); ++truth) {
      if (truths.labels[truth] == label && truths.claims(truth, slot)) return true;
    }
    return false;
  }

  LOCKSTEP_HD float class_target(Index sample, Slot slot, int label) const {
    const float slack = options.smoothing / 2;
    return has_class(sample, slot, label, truths.first(sample + 1)) ? 1 - slack : slack;
  }

  /// The best IoU of the slot's box if that is above `ignore_above` and the slot favours a class,
  /// or else 0.
  LOCKSTEP_HD float close_overlap(Index sample, Slot slot) const {
    const T* own = logits + grid.at(sample, slot);
    const float best = truths.best_overlap(sample, grid.box(YoloGrid::box_logits(own), slot));
    if (best <= options.ignore_above) return 0;
    constexpr float kLogitOfAQuarter = -1.0986123F;
    for (int label = 0; label < grid.classes; ++label) {
      if (to_float(own[kFirstClass + label]) > kLogitOfAQuarter) return best;
    }
    return 0;
  }

  LOCKSTEP_HD CellRole verdict(Index sample, Slot slot) const {
    for (Index truth = truths.first(sample); truths.has(sample, truth); ++truth) {
      if (truths.claims(truth, slot)) return CellRole::object;
    }
    return close_overlap(sample, slot) > 0 ? CellRole::close : CellRole::background;
  }

  LOCKSTEP_HD bool spares(CellRole role) const {
    return role == CellRole::close && !options.overlap_targets;
  }

  /// A constant to the gradient.
  LOCKSTEP_HD float object_target(Index sample, Slot slot, CellRole role) const {
    if (role == CellRole::background) return 0;
    return options.overlap_targets ? close_overlap(sample, slot) : 1.0F;
  }

  /// The loss of one probability, and its derivative.
  LOCKSTEP_HD float cost(float logit, float target) const {
    if (!grid.new_coords) return logit_entropy(logit, target);
    const float miss = device::sigmoid(logit) - target;
    return miss * miss / 2;
  }
  LOCKSTEP_HD float cost_slope(float logit, float target) const {
    const float miss = device::sigmoid(logit) - target;
    return grid.new_coords ? miss * sigmoid_slope(logit) : miss;
  }

  /// The loss whose gradient is Darknet's `mse` step: for a centre, that is a cross-entropy.
  LOCKSTEP_HD BoxLoss regression(const CentredBox& raw, const CentredBox& truth, Slot slot) const {
    const CentredBox target = grid.target(truth, slot);
    const CentredBox miss{grid.offset(raw.x) - target.x, grid.offset(raw.y) - target.y,
                          raw.width - target.width, raw.height - target.height};
    const float reach = grid.scale_xy;
    const float centres = logit_entropy(raw.x, (target.x + (reach - 1) / 2) / reach) +
                          logit_entropy(raw.y, (target.y + (reach - 1) / 2) / reach);
    const float sizes = miss.width * miss.width + miss.height * miss.height;
    const float weight = options.box_weight * (2 - truth.area());
    return {weight * (reach * centres + sizes / 2), weight * miss};
  }

  /// The same with `new_coords`, where all four are squared errors of sigmoids.
  LOCKSTEP_HD BoxLoss sigmoid_regression(const CentredBox& raw, const CentredBox& truth,
                                         Slot slot) const {
    const CentredBox target = grid.target(truth, slot);
    const CentredBox miss{grid.offset(raw.x) - target.x, grid.offset(raw.y) - target.y,
                          device::sigmoid(raw.width) - device::exp(target.width / 2) / 2,
                          device::sigmoid(raw.height) - device::exp(target.height / 2) / 2};
    const float centres = miss.x * miss.x + miss.y * miss.y;
    const float sizes = miss.width * miss.width + miss.height * miss.height;
    const float weight = options.box_weight * (2 - truth.area());
    return {weight * (centres / grid.scale_xy + sizes) / 2, weight * through_sigmoids(miss, raw)};
  }

  /// Darknet applies its step to the head's input without the factors of decoding, but for e^logit.
  LOCKSTEP_HD CentredBox darknet_slope(const CentredBox& raw, const CentredBox& box,
                                       const CentredBox& truth) const {
    CentredBox step = box_step(options.overlap, box, truth);
    if (!grid.new_coords) {
      step.width *= grid.stretch(raw.width);
      step.height *= grid.stretch(raw.height);
    }
    const CentredBox slope = clipped_to(-options.box_weight * step, options.box_clip);
    return grid.new_coords ? through_sigmoids(slope, raw) : slope;
  }

  LOCKSTEP_HD BoxLoss misfit(const CentredBox& raw, const CentredBox& truth, Slot slot) const {
    if (!options.by_overlap) {
      return grid.new_coords ? sigmoid_regression(raw, truth, slot) : regression(raw, truth, slot);
    }
    const CentredBox box = grid.box(raw, slot);
    const detect::Overlap fit = overlap(options.overlap, box, truth);
    const float value = options.box_weight * (1 - fit.value);
    if (options.darknet_step) return {value, darknet_slope(raw, box, truth)};
    return {value, clipped_to(-options.box_weight * grid.by_logits(fit.slope, raw, box),
                              options.box_clip)};
  }

  /// Darknet counts a slot's classes as those whose probability is below its target. With
  /// smoothing, absent classes can be among them.
  LOCKSTEP_HD float rising_classes(Index sample, Slot slot) const {
    const T* own = logits + grid.at(sample, slot) + kFirstClass;
    float count = 0;
    for (int label = 0; label < grid.classes; ++label) {
      if (device::sigmoid(to_float(own[label])) < class_target(sample, slot, label)) ++count;
    }
    return fmaxf(count, 1);
  }

  /// The slot must have truths.
  LOCKSTEP_HD BoxLoss box_loss(Index sample, Slot slot) const {
    const CentredBox raw = YoloGrid::box_logits(logits + grid.at(sample, slot));
    BoxLoss sum;
    float classes = 0;
    for (Index truth = truths.first(sample); truths.has(sample, truth); ++truth) {
      if (!truths.claims(truth, slot)) continue;
      const BoxLoss one = misfit(raw, truths.box(truth), slot);
      sum = {sum.value + one.value, sum.slope + one.slope};
      if (!has_class(sample, slot, truths.labels[truth], truth)) ++classes;
    }
    if (!options.share_boxes) return sum;
    const float share = 1 / (options.darknet_step ? rising_classes(sample, slot) : classes);
    return {share * sum.value, share * sum.slope};
  }

  LOCKSTEP_HD float class_loss(Index sample, Slot slot) const {
    const T* own = logits + grid.at(sample, slot) + kFirstClass;
    float sum = 0;
    for (int label = 0; label < grid.classes; ++label) {
      sum += cost(to_float(own[label]), class_target(sample, slot, label));
    }
    return sum;
  }
};

template <class T>
struct SlotLosses {
  Judge<T> judge;
  CellRole* verdicts;
  /// [N, kTerms, slots].
  float* losses;

  LOCKSTEP_HD void operator()(Index i) const {
    const Index slots = judge.grid.slots();
    const Index sample = i / slots;
    const Slot slot = judge.grid.slot(i % slots);
    const CellRole verdict = judge.verdict(sample, slot);
    const bool object = verdict == CellRole::object;
    const float logit = to_float(judge.logits[judge.grid.at(sample, slot) + kObjectness]);
    const float weight = judge.spares(verdict) ? 0.0F : judge.options.object_weight;
    float* own = losses + sample * kTerms * slots + i % slots;
    verdicts[i] = verdict;
    own[kBoxTerm * slots] = object ? judge.box_loss(sample, slot).value : 0.0F;
    own[kObjectTerm * slots] =
        weight * judge.cost(logit, judge.object_target(sample, slot, verdict));
    own[kClassTerm * slots] = object ? judge.class_loss(sample, slot) : 0.0F;
  }
};

template <class T>
struct LogitGradient {
  Judge<T> judge;
  const CellRole* verdicts;
  const float* dsums;
  T* dlogits;

  LOCKSTEP_HD float slope(Index i) const {
    const auto width = static_cast<unsigned>(kFirstClass + judge.grid.classes);
    const Index number = static_cast<unsigned>(i) / width;
    const auto channel = static_cast<int>(i - number * width);
    const CellRole verdict = verdicts[number];
    if (channel == kObjectness ? judge.spares(verdict) : verdict != CellRole::object) return 0;
    const Index sample = number / judge.grid.slots();
    const Slot slot = judge.grid.slot(number % judge.grid.slots());
    const float* dsum = dsums + sample * kTerms;
    if (channel < kObjectness) {
      const CentredBox box = judge.box_loss(sample, slot).slope;
      const device::Array<float, 4> four{{box.x, box.y, box.width, box.height}};
      return dsum[kBoxTerm] * four[channel];
    }
    const float logit = to_float(judge.logits[i]);
    if (channel == kObjectness) {
      const float target = judge.object_target(sample, slot, verdict);
      return dsum[kObjectTerm] * judge.options.object_weight * judge.cost_slope(logit, target);
    }
    return dsum[kClassTerm] *
           judge.cost_slope(logit, judge.class_target(sample, slot, channel - kFirstClass));
  }

  LOCKSTEP_HD void operator()(Index i) const { dlogits[i] = from_float<T>(slope(i)); }
};

/// The first four inputs of both ops.
struct JudgeOperands {
  YoloGrid grid;
  LossOptions options;
  Operand logits;
  Operand boxes;
  Operand labels;
  Operand assigned;

  template <class T>
  Judge<T> bind(Binder& on) const {
    return {grid,
            options,
            on.read<T>(logits),
            {on.read<float>(boxes), on.read<std::int32_t>(labels), on.read<std::int32_t>(assigned),
             labels.columns()}};
  }
};

class YoloLoss final : public graph::Op {
 public:
  YoloLoss(const YoloGrid& grid, const LossOptions& options, bool gradient)
      : grid_(grid), options_(options), gradient_(gradient) {}

  std::string_view name() const override { return gradient_ ? "yolo_loss.gradient" : "yolo_loss"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const JudgeOperands judged{grid_,
                               options_,
                               lower[node.inputs[0]],
                               lower[node.inputs[1]],
                               lower[node.inputs[2]],
                               lower[node.inputs[3]]};
    if (gradient_) {
      lower_gradient(lower, node, judged);
    } else {
      lower_forward(lower, node, judged);
    }
  }

  void derive(graph::Backward& backward) const override {
    std::vector<graph::Value> inputs = backward.node.inputs;
    inputs.insert(inputs.end(), {backward.node.outputs[1], backward.gradient});
    backward.of_input[0] = emit(backward.graph, YoloLoss(grid_, options_, true), inputs,
                                backward.graph.type(inputs[0]));
  }

  static void lower_forward(graph::Lowering& lower, const graph::Node& node,
                            const JudgeOperands& judged) {
    const Operand sums = lower[node.outputs[0]];
    const Operand verdicts = lower[node.outputs[1]];
    const Index slots = verdicts.columns();
    const Operand losses = lower.temporary(DType::f32, {sums.size(), slots});
    lower.launch("yolo_loss.slots", judged.logits.dtype, [=]<class T>(T, Binder& on) {
      device::for_each(
          on.queue(), verdicts.size(),
          SlotLosses<T>{judged.bind<T>(on), on.write<CellRole>(verdicts), on.write<float>(losses)});
    });
    lower.launch("yolo_loss.sums", [=](Binder& on) {
      device::sum_rows(on.queue(), sums.size(), slots, on.read<float>(losses),
                       on.write<float>(sums));
    });
  }

  static void lower_gradient(graph::Lowering& lower, const graph::Node& node,
                             const JudgeOperands& judged) {
    const Operand verdicts = lower[node.inputs[4]];
    const Operand dsums = lower[node.inputs[5]];
    const Operand dlogits = lower[node.outputs[0]];
    lower.launch("yolo_loss.gradient", dlogits.dtype, [=]<class T>(T, Binder& on) {
      device::for_each(on.queue(), dlogits.size(),
                       LogitGradient<T>{judged.bind<T>(on), on.read<CellRole>(verdicts),
                                        on.read<float>(dsums), on.write<T>(dlogits)});
    });
  }

 private:
  YoloGrid grid_;
  LossOptions options_;
  bool gradient_;
};

}  // namespace

graph::Value yolo_loss(graph::Graph& graph, const detect::YoloLevel& level, graph::Value boxes,
                       graph::Value labels, graph::Value assigned, const LossOptions& options) {
  graph::require(!level.iou_aware && graph.made_by(assigned, "assign_truths"), graph, "yolo_loss",
                 "a head without predicted IoU, and its assign_truths", {level.logits, assigned});
  const YoloGrid grid(graph, level);
  return graph.add(
      std::make_shared<YoloLoss>(grid, options, false), {level.logits, boxes, labels, assigned},
      {{DType::f32, {graph.batch(), kTerms}}, {DType::u8, {graph.batch(), grid.slots()}}})[0];
}

}  // namespace lockstep::tasks::darknet
