#pragma once

#include <cstdint>

#include "tasks/detect/inputs.hpp"
#include "tasks/detect/ops/overlap.hpp"
#include "tasks/detect/ops/yolo.hpp"

namespace lockstep::tasks::detect::ppyolo {

/// The columns of level_loss.
enum Term : std::uint8_t { xy_term, wh_term, iou_term, aware_term, object_term, class_term };
inline constexpr int kTerms = 6;

struct LossOptions {
  /// An unclaimed box that overlaps a truth by more is not taught to be background.
  float ignore_iou = 0.7F;
  /// Class targets are this and 1 minus this.
  float smoothing = 0;

  float iou_weight = 0;
  OverlapKind iou_kind = OverlapKind::iou;
  /// 1 - IoU², and not 1 - IoU.
  bool iou_squared = true;
  /// The IoU term alone decodes centres as if there were no grid sensitivity.
  bool iou_plain_centres = false;

  float aware_weight = 1;
  /// What the predicted IoU aims at.
  OverlapKind aware_kind = OverlapKind::iou;
  /// Only the half -IoU log(p) of the cross-entropy.
  bool aware_one_sided = false;
};

/// PP-YOLO's loss on one level, summed over each sample: fp32 [N, kTerms]. Of the truths that claim
/// a slot, the last for which its anchor is the best decides the box, or else the first; and the
/// slot learns the classes of those and of the first.
graph::Value level_loss(graph::Graph& graph, const YoloLevel& level, const TruthInputs& truths,
                        const AnchorChoice& choice, const LossOptions& options);

}  // namespace lockstep::tasks::detect::ppyolo
