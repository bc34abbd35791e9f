#pragma once

#include <string>
#include <vector>

#include "lockstep/nn/layers.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::tasks::text {

/// The sides of an input are multiples of this.
inline constexpr Index kStride = 32;

struct NetworkOptions {
  /// One of backbone_names().
  std::string backbone;
  /// For ResNets: the first stage's channels, and DCNv2 in the others.
  Index width = 64;
  bool deformable = false;
  /// For MobileNets.
  double scale = 0.5;
  bool squeeze_excite = false;
  Index fpn_channels = 256;

  bool is_mobilenet() const { return backbone.starts_with("mobilenet"); }
};

std::vector<std::string> backbone_names();

/// Our name for a tensor of a file's backbone, both without "backbone.". Empty for a classifier's.
std::string backbone_name(const std::string& name, const NetworkOptions& options);

/// Of P and T, each [N, height, width, 1].
struct Logits {
  graph::Value probability;
  graph::Value threshold;
};

/// The variables of "neck" and "head" have PytorchOCR's names.
Logits dbnet(graph::Graph& graph, graph::Value images, const NetworkOptions& options);

/// A whole model, ours or PytorchOCR's, or a backbone alone.
Pretrained map_weights(NamedTensors weights, const NetworkOptions& options);

}  // namespace lockstep::tasks::text
