#pragma once

#include "lockstep/graph/graph.hpp"

/// Losses that look across samples take replicated values, so they cannot be made local.
namespace lockstep::tasks::reid {

/// The Euclidean distances [N, N] between fp32 `features` [N, width]; at least 1e-6.
graph::Value pairwise_distances(graph::Graph& graph, graph::Value features);

/// For each anchor, max(0, farthest positive - nearest negative + margin). An anchor is its own
/// positive; one without a negative has no loss. Of equally hard samples the first is taken.
graph::Value hardest_triplets(graph::Graph& graph, graph::Value distances, graph::Value labels,
                              float margin);

}  // namespace lockstep::tasks::reid
