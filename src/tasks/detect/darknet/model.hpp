#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/nn/layers.hpp"
#include "lockstep/tasks/darknet.hpp"

#include "tasks/detect/ops/yolo.hpp"

namespace lockstep::tasks::darknet {

struct BuildOptions {
  /// For dropout.
  std::uint64_t seed = 0;
  /// Builds the network as in evaluation, for a teacher.
  bool fixed = false;
};

/// The raw output of each head, in the order of the layers. The variables are `names_of` each
/// layer, below `scope`.
std::vector<detect::YoloLevel> build_heads(const nn::Scope& scope, graph::Value images,
                                           const Network& network, const BuildOptions& options);

/// All of a head's anchors, not only those of its mask, as fractions of `images`.
std::vector<detect::Anchor> anchors_of(const Head& head, const graph::Graph& graph,
                                       graph::Value images);

}  // namespace lockstep::tasks::darknet
