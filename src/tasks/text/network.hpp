#pragma once

#include <memory>

#include "lockstep/nn/backbone.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::tasks::text {

/// The sides of an input are multiples of this.
inline constexpr Index kStride = 32;

struct NetworkOptions {
  /// For messages.
  const config::Recipe* recipe = nullptr;
  std::shared_ptr<const nn::Backbone> backbone;
  Index fpn_channels = 256;
};

/// The logits of DBNet's probability map P and threshold map T, each [N, height, width, 1].
struct Logits {
  graph::Value probability;
  graph::Value threshold;
};

/// The variables of "neck" and "head" have PytorchOCR's names.
Logits dbnet(graph::Graph& graph, graph::Value images, const NetworkOptions& options);

/// A whole model, ours or PytorchOCR's, or a backbone alone.
Pretrained map_weights(NamedTensors weights, const NetworkOptions& options);

}  // namespace lockstep::tasks::text
