#pragma once

#include <vector>

#include "lockstep/graph/graph.hpp"

/// What the heads of all YOLO detectors have in common.
namespace lockstep::tasks::detect {

inline constexpr int kMostLevelAnchors = 16;

/// In fractions of the input.
struct Anchor {
  float width = 0;
  float height = 0;
};

/// One head's output, [N, rows, columns, channels] of an activation type. Each anchor has x, y,
/// width, height, objectness and then the classes.
struct YoloLevel {
  graph::Value logits;
  std::vector<Anchor> anchors;
  /// Grid sensitivity: a centre can reach over this many cells.
  float scale_xy = 1;
  /// Whether the channels start with a predicted IoU for each anchor.
  bool iou_aware = false;
  /// Scaled-YOLOv4's sizes: the anchor times (2 sigmoid(logit))², and not times e^logit.
  bool new_coords = false;
};

struct YoloDecoding {
  /// The f of IoU-aware levels, whose confidence is objectness^(1 - f) times IoU^f.
  float iou_factor = 0;
  /// A box of less confidence scores 0 in every class.
  float min_confidence = 0;
};

/// What Detector::build_candidates gives, level by level, then by row, column and anchor.
graph::Value yolo_candidates(graph::Graph& graph, const std::vector<YoloLevel>& levels,
                             const YoloDecoding& decoding = {});

/// Which anchors answer for a truth.
struct AnchorChoice {
  /// The anchors of all levels. The one of the best centred IoU is chosen, the first of equals.
  std::vector<Anchor> anchors;
  /// For each of the level's anchors, its index in `anchors`.
  std::vector<Index> mask;
  /// Besides the best anchor, every one whose centred IoU is above this is chosen.
  float threshold = 1;
};

/// For each truth, int32 [N, capacity, 2]: the level's cell that holds its centre, and a bit for
/// each of the level's anchors that answers for it. Padding has no bits. See Truths::claims.
graph::Value assign_truths(graph::Graph& graph, const YoloLevel& level, graph::Value boxes,
                           graph::Value labels, const AnchorChoice& choice);

}  // namespace lockstep::tasks::detect
