#pragma once

#include <vector>

#include "lockstep/graph/graph.hpp"

namespace lockstep::graph {

/// Lets each op absorb the ops that follow it. No bit of any result changes. The graph's outputs
/// must have been named, so that none is fused away.
void fuse(Graph& graph);

/// Drops the nodes that no output or variable depends on.
void remove_unused(Graph& graph);

struct Gradients {
  /// The bank whose first plane holds every parameter's gradient, equal on all ranks.
  int bank = 0;
  /// By variable: whether the loss depends on it. The others' gradients are zero.
  std::vector<bool> reached;
};

/// Appends the backward pass of `loss`, a replicated scalar whose own gradient is `seed`, and the
/// exchange of the parameters' gradients, each bucket as soon as it is complete.
Gradients differentiate(Graph& graph, Value loss, Value seed);

}  // namespace lockstep::graph
