#pragma once

#include <cstdint>

#include "lockstep/device/kernels/math.hpp"
#include "lockstep/device/kernels/pack.hpp"

#include "tasks/detect/ops/overlap.hpp"
#include "tasks/detect/ops/yolo.hpp"

/// How kernels find their way in a YoloLevel and in the truths.
namespace lockstep::tasks::detect {

/// An anchor's channels.
inline constexpr int kObjectness = 4;
inline constexpr int kFirstClass = 5;

/// One anchor in one cell.
struct Slot {
  int cell;
  int anchor;
};

struct YoloGrid {
  /// Size logits are clamped to this, so that areas stay finite.
  static constexpr float kLargestLogSize = 16;

  YoloGrid(const graph::Graph& graph, const YoloLevel& level);

  int rows;
  int columns;
  int anchors;
  /// The channels of predicted IoU: 0, or `anchors`.
  int leading;
  int classes;
  float scale_xy;
  bool new_coords;
  device::Array<Anchor, kMostLevelAnchors> sizes{};

  LOCKSTEP_HD int channels() const { return leading + anchors * (kFirstClass + classes); }
  LOCKSTEP_HD int cells() const { return rows * columns; }
  /// The slots of one sample, which are numbered by cell and then anchor.
  LOCKSTEP_HD int slots() const { return cells() * anchors; }
  LOCKSTEP_HD Slot slot(Index number) const {
    return {static_cast<int>(number) / anchors, static_cast<int>(number) % anchors};
  }

  /// Where in the level's logits the slot's predicted IoU is.
  LOCKSTEP_HD Index iou_at(Index sample, Slot slot) const {
    return (sample * cells() + slot.cell) * channels() + slot.anchor;
  }
  /// Where in the level's logits the slot's x is; its other channels follow.
  LOCKSTEP_HD Index at(Index sample, Slot slot) const {
    return iou_at(sample, {slot.cell, leading + slot.anchor * (kFirstClass + classes)});
  }

  /// A centre's place in its cell, from its logit, and the derivative of that.
  LOCKSTEP_HD float offset(float logit) const {
    return scale_xy * device::sigmoid(logit) - (scale_xy - 1) / 2;
  }
  LOCKSTEP_HD float offset_slope(float logit) const {
    const float share = device::sigmoid(logit);
    return scale_xy * share * (1 - share);
  }

  /// A size over its anchor's, from its logit, and the derivative of that one's logarithm.
  LOCKSTEP_HD float stretch(float logit) const {
    const float bounded = device::clamp(logit, -kLargestLogSize, kLargestLogSize);
    if (!new_coords) return device::exp(bounded);
    const float root = 2 * device::sigmoid(bounded);
    return root * root;
  }
  LOCKSTEP_HD float log_stretch_slope(float logit) const {
    return new_coords ? 2 * device::sigmoid(-logit) : 1.0F;
  }

  /// The first four of a slot's logits.
  template <class T>
  LOCKSTEP_HD static CentredBox box_logits(const T* logits) {
    return {to_float(logits[0]), to_float(logits[1]), to_float(logits[2]), to_float(logits[3])};
  }

  LOCKSTEP_HD CentredBox box(const CentredBox& logits, Slot slot) const {
    const int row = slot.cell / columns;
    return {
        (static_cast<float>(slot.cell % columns) + offset(logits.x)) / static_cast<float>(columns),
        (static_cast<float>(row) + offset(logits.y)) / static_cast<float>(rows),
        sizes[slot.anchor].width * stretch(logits.width),
        sizes[slot.anchor].height * stretch(logits.height)};
  }

  /// A derivative by the `box` of these logits, as one by the logits.
  LOCKSTEP_HD CentredBox by_logits(const CentredBox& slope, const CentredBox& logits,
                                   const CentredBox& box) const {
    return {slope.x * offset_slope(logits.x) / static_cast<float>(columns),
            slope.y * offset_slope(logits.y) / static_cast<float>(rows),
            slope.width * box.width * log_stretch_slope(logits.width),
            slope.height * box.height * log_stretch_slope(logits.height)};
  }

  /// The `offset`s and the logarithms of the `stretch`es that would give `truth`.
  LOCKSTEP_HD CentredBox target(const CentredBox& truth, Slot slot) const {
    const int row = slot.cell / columns;
    return {truth.x * static_cast<float>(columns) - static_cast<float>(slot.cell % columns),
            truth.y * static_cast<float>(rows) - static_cast<float>(row),
            device::log(truth.width / sizes[slot.anchor].width),
            device::log(truth.height / sizes[slot.anchor].height)};
  }
};

/// The truths of a batch, with one level's assign_truths. Truths are numbered over the batch.
struct Truths {
  const float* boxes;
  const std::int32_t* labels;
  const std::int32_t* assigned;
  Index capacity;

  /// A sample's truths are: for (Index t = first(sample); has(sample, t); ++t).
  LOCKSTEP_HD Index first(Index sample) const { return sample * capacity; }
  LOCKSTEP_HD bool has(Index sample, Index truth) const {
    return truth < first(sample + 1) && labels[truth] >= 0;
  }

  LOCKSTEP_HD CentredBox box(Index truth) const { return CentredBox::at(boxes + 4 * truth); }
  /// Whether the slot answers for this truth.
  LOCKSTEP_HD bool claims(Index truth, Slot slot) const {
    return assigned[2 * truth] == slot.cell && ((assigned[2 * truth + 1] >> slot.anchor) & 1) != 0;
  }

  /// The highest IoU of `predicted` with one of the sample's, or 0.
  LOCKSTEP_HD float best_overlap(Index sample, const CentredBox& predicted) const {
    float best = 0;
    for (Index truth = first(sample); has(sample, truth); ++truth) {
      best = fmaxf(best, iou(predicted, box(truth)));
    }
    return best;
  }

  /// The ignore mask: whether the IoU of `predicted` with one of the sample's is above `threshold`.
  LOCKSTEP_HD bool overlap_above(Index sample, const CentredBox& predicted, float threshold) const {
    for (Index truth = first(sample); has(sample, truth); ++truth) {
      if (iou(predicted, box(truth)) > threshold) return true;
    }
    return false;
  }
};

/// Binary cross-entropy. Its derivative is sigmoid(logit) - target.
LOCKSTEP_HD float logit_entropy(float logit, float target) {
  return device::softplus(logit) - logit * target;
}

}  // namespace lockstep::tasks::detect
