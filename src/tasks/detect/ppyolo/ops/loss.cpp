#include "tasks/detect/ppyolo/ops/loss.hpp"

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/reduce_rows.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

#include "tasks/detect/ops/yolo_grid.hpp"

namespace lockstep::tasks::detect::ppyolo {
namespace {

using graph::Binder;
using graph::Operand;
using Terms = device::Array<float, kTerms>;

/// A slot's owner is the number of a truth in its sample, or one of these.
constexpr std::int32_t kBackground = -1;
constexpr std::int32_t kIgnored = -2;

enum Input : std::uint8_t {
  logits_in,
  boxes_in,
  labels_in,
  weights_in,
  best_in,
  claimed_in,
  owners_in,
  slopes_in
};

LOCKSTEP_HD float sign(float x) {
  return (x > 0 ? 1.0F : 0.0F) - (x < 0 ? 1.0F : 0.0F);
}

/// A slot that answers for a truth. Each term is given with its derivative.
struct Positive {
  const YoloGrid& grid;
  const LossOptions& options;
  Slot slot;
  CentredBox logits;
  CentredBox truth;
  /// Mixup's.
  float weight;

  /// Small boxes count for more.
  LOCKSTEP_HD float box_weight() const { return weight * (2 - truth.area()); }

  LOCKSTEP_HD float centre(float logit, float target) const {
    return grid.scale_xy == 1 ? logit_entropy(logit, target) : fabsf(grid.offset(logit) - target);
  }
  LOCKSTEP_HD float centre_slope(float logit, float target) const {
    const float error = grid.offset(logit) - target;
    return grid.scale_xy == 1 ? error : sign(error) * grid.offset_slope(logit);
  }

  /// The slope is by the logits.
  LOCKSTEP_HD Overlap overlap_loss() const {
    if (options.iou_weight == 0) return {};
    YoloGrid decoder = grid;
    if (options.iou_plain_centres) decoder.scale_xy = 1;
    const CentredBox box = decoder.box(logits, slot);
    const Overlap fit = overlap(options.iou_kind, box, truth);
    const float factor = options.iou_weight * box_weight();
    const float slope = options.iou_squared ? -2 * fit.value : -1;
    return {factor * (1 - (options.iou_squared ? fit.value * fit.value : fit.value)),
            factor * slope * decoder.by_logits(fit.slope, logits, box)};
  }

  LOCKSTEP_HD float aware_target() const {
    return overlap(options.aware_kind, grid.box(logits, slot), truth).value;
  }
  LOCKSTEP_HD float aware(float logit) const {
    const float target = aware_target();
    return options.aware_weight * weight *
           (options.aware_one_sided ? target * logit_entropy(logit, 1)
                                    : logit_entropy(logit, target));
  }
  LOCKSTEP_HD float aware_slope(float logit) const {
    const float target = aware_target();
    return options.aware_weight * weight *
           (device::sigmoid(logit) * (options.aware_one_sided ? target : 1) - target);
  }
};

template <class T>
struct Scene {
  YoloGrid grid;
  LossOptions options;
  const T* logits;
  /// Claims of a truth's best anchor; and of all that fit it well enough.
  Truths best;
  Truths claimed;
  const float* weights;

  LOCKSTEP_HD Positive positive(Index sample, Slot slot, std::int32_t owner) const {
    const Index truth = best.first(sample) + owner;
    return {grid,
            options,
            slot,
            YoloGrid::box_logits(logits + grid.at(sample, slot)),
            best.box(truth),
            weights[truth]};
  }

  /// Calls `visit` with each truth that leaves its mark on the slot, in order.
  template <class Visit>
  LOCKSTEP_HD void each_claim(Index sample, Slot slot, const Visit& visit) const {
    bool taken = false;
    for (Index truth = best.first(sample); best.has(sample, truth); ++truth) {
      if (!(taken ? best : claimed).claims(truth, slot)) continue;
      taken = true;
      visit(truth);
    }
  }

  LOCKSTEP_HD float class_target(Index sample, Slot slot, int label) const {
    bool present = false;
    each_claim(sample, slot, [&](Index truth) { present |= best.labels[truth] == label; });
    return present ? 1 - options.smoothing : options.smoothing;
  }
};

template <class T>
struct FindOwner {
  Scene<T> scene;
  std::int32_t* owners;

  LOCKSTEP_HD void operator()(Index i) const {
    const YoloGrid& grid = scene.grid;
    const Index sample = static_cast<unsigned>(i) / grid.slots();
    const Slot slot = grid.slot(i - sample * grid.slots());
    std::int32_t owner = kBackground;
    scene.each_claim(sample, slot, [&](Index truth) {
      owner = static_cast<std::int32_t>(truth - scene.best.first(sample));
    });
    if (owner == kBackground) {
      const CentredBox box =
          grid.box(YoloGrid::box_logits(scene.logits + grid.at(sample, slot)), slot);
      if (scene.best.overlap_above(sample, box, scene.options.ignore_iou)) owner = kIgnored;
    }
    owners[i] = owner;
  }
};

template <class T>
struct SumTerms {
  using Total = Terms;

  Scene<T> scene;
  const std::int32_t* owners;
  float* sums;

  LOCKSTEP_HD static Terms nothing() { return {}; }
  LOCKSTEP_HD static Terms merge(const Terms& a, const Terms& b) { return a + b; }

  LOCKSTEP_HD Terms term(Index sample, Index number) const {
    const YoloGrid& grid = scene.grid;
    const Slot slot = grid.slot(number);
    const std::int32_t owner = owners[sample * grid.slots() + number];
    const T* own = scene.logits + grid.at(sample, slot);
    Terms terms{};
    if (owner == kBackground) terms[object_term] = logit_entropy(to_float(own[kObjectness]), 0);
    if (owner < 0) return terms;

    const Positive at = scene.positive(sample, slot, owner);
    const CentredBox target = grid.target(at.truth, slot);
    terms[xy_term] =
        at.box_weight() * (at.centre(at.logits.x, target.x) + at.centre(at.logits.y, target.y));
    terms[wh_term] = at.box_weight() * (fabsf(at.logits.width - target.width) +
                                        fabsf(at.logits.height - target.height));
    terms[iou_term] = at.overlap_loss().value;
    if (grid.leading != 0) {
      terms[aware_term] = at.aware(to_float(scene.logits[grid.iou_at(sample, slot)]));
    }
    terms[object_term] = at.weight * logit_entropy(to_float(own[kObjectness]), 1);
    for (int label = 0; label < grid.classes; ++label) {
      terms[class_term] += at.weight * logit_entropy(to_float(own[kFirstClass + label]),
                                                     scene.class_target(sample, slot, label));
    }
    return terms;
  }

  LOCKSTEP_HD void finish(Index sample, const Terms& total) const {
    for (int term = 0; term < kTerms; ++term) sums[sample * kTerms + term] = total[term];
  }
};

/// The loss's derivative by one logit.
template <class T>
struct LogitSlope {
  static constexpr int kPredictedIou = -1;

  Scene<T> scene;
  const std::int32_t* owners;
  /// By each sample's terms.
  const float* slopes;
  T* result;

  LOCKSTEP_HD static float box_slope(const Positive& at, int part, const float* by) {
    const CentredBox target = at.grid.target(at.truth, at.slot);
    const CentredBox iou = by[iou_term] * at.overlap_loss().slope;
    const float centre = by[xy_term] * at.box_weight();
    const float size = by[wh_term] * at.box_weight();
    if (part == 0) return centre * at.centre_slope(at.logits.x, target.x) + iou.x;
    if (part == 1) return centre * at.centre_slope(at.logits.y, target.y) + iou.y;
    if (part == 2) return size * sign(at.logits.width - target.width) + iou.width;
    return size * sign(at.logits.height - target.height) + iou.height;
  }

  LOCKSTEP_HD float slope(Index sample, Slot slot, int part, std::int32_t owner,
                          float logit) const {
    const float* by = slopes + sample * kTerms;
    if (owner < 0) return by[object_term] * device::sigmoid(logit);
    const Positive at = scene.positive(sample, slot, owner);
    if (part == kPredictedIou) return by[aware_term] * at.aware_slope(logit);
    if (part < kObjectness) return box_slope(at, part, by);
    if (part == kObjectness) return by[object_term] * at.weight * (device::sigmoid(logit) - 1);
    const float target = scene.class_target(sample, slot, part - kFirstClass);
    return by[class_term] * at.weight * (device::sigmoid(logit) - target);
  }

  LOCKSTEP_HD void operator()(Index i) const {
    const YoloGrid& grid = scene.grid;
    const auto pixel = static_cast<int>(static_cast<unsigned>(i) / grid.channels());
    const int channel = static_cast<int>(i - Index{pixel} * grid.channels()) - grid.leading;
    const int width = kFirstClass + grid.classes;
    const int anchor = channel < 0 ? channel + grid.leading : channel / width;
    const int part = channel < 0 ? kPredictedIou : channel % width;
    const std::int32_t owner = owners[pixel * grid.anchors + anchor];
    float value = 0;
    if (owner >= 0 || (owner == kBackground && part == kObjectness)) {
      value = slope(pixel / grid.cells(), {pixel % grid.cells(), anchor}, part, owner,
                    to_float(scene.logits[i]));
    }
    result[i] = from_float<T>(value);
  }
};

/// A Scene whose addresses are not known yet.
struct SceneOperands {
  YoloGrid grid;
  LossOptions options;
  std::vector<Operand> inputs;

  SceneOperands with(graph::Lowering& lower, const graph::Node& node) const {
    SceneOperands bound = *this;
    for (const graph::Value input : node.inputs) bound.inputs.push_back(lower[input]);
    return bound;
  }

  template <class T>
  Scene<T> read(Binder& on) const {
    const auto truths = [&](Input claims) {
      return Truths{on.read<float>(inputs[boxes_in]), on.read<std::int32_t>(inputs[labels_in]),
                    on.read<std::int32_t>(inputs[claims]), inputs[labels_in].columns()};
    };
    return {grid,
            options,
            on.read<T>(inputs[logits_in]),
            truths(best_in),
            truths(claimed_in),
            on.read<float>(inputs[weights_in])};
  }
};

class LossGradient final : public graph::Op {
 public:
  explicit LossGradient(SceneOperands scene) : scene_(std::move(scene)) {}

  std::string_view name() const override { return "ppyolo_loss.gradient"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const SceneOperands scene = scene_.with(lower, node);
    const Operand result = lower[node.outputs[0]];
    lower.launch("ppyolo_loss.gradient", result.dtype, [=]<class T>(T, Binder& on) {
      device::for_each(
          on.queue(), result.size(),
          LogitSlope<T>{scene.read<T>(on), on.read<std::int32_t>(scene.inputs[owners_in]),
                        on.read<float>(scene.inputs[slopes_in]), on.write<T>(result)});
    });
  }

 private:
  SceneOperands scene_;
};

class Loss final : public graph::Op {
 public:
  explicit Loss(SceneOperands scene) : scene_(std::move(scene)) {}

  std::string_view name() const override { return "ppyolo_loss"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const SceneOperands scene = scene_.with(lower, node);
    const Operand sums = lower[node.outputs[0]];
    const Operand owners = lower[node.outputs[1]];
    const DType dtype = scene.inputs[logits_in].dtype;
    lower.launch("ppyolo_loss.owners", dtype, [=]<class T>(T, Binder& on) {
      device::for_each(on.queue(), owners.size(),
                       FindOwner<T>{scene.read<T>(on), on.write<std::int32_t>(owners)});
    });
    lower.launch("ppyolo_loss", dtype, [=]<class T>(T, Binder& on) {
      device::reduce_rows(
          on.queue(), owners.rows(), owners.columns(),
          SumTerms<T>{scene.read<T>(on), on.read<std::int32_t>(owners), on.write<float>(sums)});
    });
  }

  void derive(graph::Backward& backward) const override {
    std::vector<graph::Value> inputs = backward.node.inputs;
    inputs.push_back(backward.node.outputs[1]);
    inputs.push_back(backward.gradient);
    backward.of_input[logits_in] =
        emit(backward.graph, LossGradient(scene_), inputs, backward.graph.type(inputs[logits_in]));
  }

 private:
  SceneOperands scene_;
};

}  // namespace

graph::Value level_loss(graph::Graph& graph, const YoloLevel& level, const TruthInputs& truths,
                        const AnchorChoice& choice, const LossOptions& options) {
  const auto assign = [&](float threshold) {
    return assign_truths(graph, level, truths.boxes, truths.labels,
                         {choice.anchors, choice.mask, threshold});
  };
  const graph::Value best = assign(1);
  const graph::Value claimed = choice.threshold < 1 ? assign(choice.threshold) : best;
  const YoloGrid grid(graph, level);
  return graph.add(
      std::make_shared<Loss>(SceneOperands{grid, options}),
      {level.logits, truths.boxes, truths.labels, truths.weights, best, claimed},
      {{DType::f32, {graph.batch(), kTerms}}, {DType::i32, {graph.batch(), grid.slots()}}})[0];
}

}  // namespace lockstep::tasks::detect::ppyolo
