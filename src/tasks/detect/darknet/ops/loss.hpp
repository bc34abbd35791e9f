#pragma once

#include <limits>

#include "tasks/detect/ops/overlap.hpp"
#include "tasks/detect/ops/yolo.hpp"

namespace lockstep::tasks::darknet {

struct LossOptions {
  /// Whether boxes cost 1 - `overlap`, or else what Darknet calls `mse`.
  bool by_overlap = true;
  detect::OverlapKind overlap = detect::OverlapKind::ciou;
  float box_weight = 1;
  /// Whether box logits get Darknet's own step, and not the gradient of their loss.
  bool darknet_step = false;
  /// The bound of what one truth adds to the gradient of a box's logit.
  float box_clip = std::numeric_limits<float>::max();
  /// Whether a slot's box loss is divided by the number of classes among its truths.
  bool share_boxes = false;
  float object_weight = 1;
  /// A slot without a truth is spared when it overlaps one by more than this and favours a class.
  float ignore_above = 0.5F;
  /// Darknet's `objectness_smooth`: the objectness of such a slot aims at that overlap instead, and
  /// that of every other at 0, whether or not it has a truth.
  bool overlap_targets = false;
  /// Class targets lie half of this inside 0 and 1.
  float smoothing = 0;
};

/// One level's loss of each sample, fp32 [N, 3]: of boxes, objectness and classes, each summed over
/// the slots. `assigned` is the level's assign_truths. In a level with `new_coords`, squared errors
/// take the place of cross-entropies.
graph::Value yolo_loss(graph::Graph& graph, const detect::YoloLevel& level, graph::Value boxes,
                       graph::Value labels, graph::Value assigned, const LossOptions& options);

}  // namespace lockstep::tasks::darknet
