#pragma once

#include "lockstep/graph/graph.hpp"

/// The ops between a feature map and a classifier's logits.
namespace lockstep::tasks::reid {

/// Generalised-mean pooling, mean(max(x, 1e-6)^p)^(1/p): [N, H, W, C] to fp32 [N, C]. `power` is
/// a replicated fp32 [1].
graph::Value gem_pool(graph::Graph& graph, graph::Value x, graph::Value power);

/// Each row of an fp32 matrix over its length, or over 1e-12 if that is more.
graph::Value unit_rows(graph::Graph& graph, graph::Value x);

/// The cosines [N, C] between fp32 samples `features` [N, width] and `weight` [C, width].
graph::Value class_cosines(graph::Graph& graph, graph::Value features, graph::Value weight);

struct Margin {
  /// What becomes of the cosine c of a sample's own class.
  enum class Kind {
    /// c - m.
    cos,
    /// cos(acos c + m).
    arc,
    /// [1 + m - c]+ (c - 1 + m), and [c + m]+ (c - m) for the other classes. To the backward pass
    /// the brackets are constants.
    circle,
  };
  Kind kind = Kind::cos;
  float margin = 0;
  /// Multiplies all logits.
  float scale = 1;
};

graph::Value margin_logits(graph::Graph& graph, graph::Value cosines, graph::Value labels,
                           const Margin& margin);

}  // namespace lockstep::tasks::reid
