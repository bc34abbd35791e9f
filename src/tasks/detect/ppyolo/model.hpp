#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/data/resample.hpp"
#include "lockstep/nn/backbone.hpp"
#include "lockstep/tasks/task.hpp"

#include "tasks/detect/ops/yolo.hpp"
#include "tasks/detect/ppyolo/neck.hpp"

namespace lockstep::tasks::detect::ppyolo {

/// The recipe's backbone, with its channels multiplied by `model.width`.
std::unique_ptr<nn::Backbone> backbone_of(const config::Recipe& recipe);

struct Model {
  /// For messages.
  const config::Recipe* recipe = nullptr;
  std::unique_ptr<nn::Backbone> backbone;
  NeckOptions neck;
  Index classes = 0;
  /// The levels' strides, deepest first; each is half the one before.
  std::vector<Index> strides;
  /// In pixels.
  std::vector<Anchor> anchors;
  /// Each level's anchors.
  std::vector<std::vector<Index>> masks;
  float grid_scale = 1;
  bool iou_aware = false;
  /// Where objectness starts.
  double object_prior = 0.5;

  /// As fractions of an input.
  std::vector<Anchor> anchors_at(data::ImageSize size) const;
};

/// Backbone, neck and head.
std::vector<YoloLevel> build_levels(graph::Graph& graph, graph::Value images, const Model& model);

/// Takes a whole model, ours or PaddleDetection's in either naming, or a backbone alone.
Pretrained map_weights(NamedTensors weights, const Model& model);

}  // namespace lockstep::tasks::detect::ppyolo
