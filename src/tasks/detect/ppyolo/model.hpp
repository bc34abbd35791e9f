#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "lockstep/data/resample.hpp"
#include "lockstep/tasks/task.hpp"

#include "tasks/detect/ops/yolo.hpp"
#include "tasks/detect/ppyolo/neck.hpp"

namespace lockstep::tasks::detect::ppyolo {

struct Backbone {
  /// One of backbone_names().
  std::string name;
  /// Multiplies its channel counts.
  double width = 1;
  /// For stages 2 to 5, in a ResNet-vd.
  std::array<bool, 4> deformable{};

  bool is_resnet_vd() const { return name.ends_with("_vd"); }
};

std::vector<std::string> backbone_names();

/// The modules of its batch norms, each with its dot.
std::vector<std::string> norm_modules(const Backbone& backbone);

struct Model {
  Backbone backbone;
  NeckOptions neck;
  Index classes = 0;
  /// Of the levels, deepest first; each is half the one before.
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

/// Takes a whole model or a backbone: ours, PaddleDetection's in either naming, or timm's.
Pretrained map_weights(NamedTensors weights, const Model& model);

}  // namespace lockstep::tasks::detect::ppyolo
