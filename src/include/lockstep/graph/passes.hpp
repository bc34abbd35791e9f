#pragma once

#include <vector>

#include "lockstep/device/device.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep::graph {

/// Lets each op absorb the ops that follow it. No bit of any result changes. The graph's outputs
/// must have been named, so that none is fused away.
void fuse(Graph& graph);

/// Drops the nodes that no output or variable depends on.
void remove_unused(Graph& graph);

/// Has 16-bit convolutions do the passes of the batch norms beside them. No bit changes, and the
/// graph can afterwards only be lowered.
void fuse_norms_into_convolutions(Graph& graph);

/// The last passes before a graph is lowered for a device.
void ready_for_device(Graph& graph, const device::DeviceInfo& device);

inline constexpr const char* kGradientBank = "gradient";

/// How the ranks' gradients are added.
enum class Exchange {
  /// In the lane tree, to the same bits on any number of ranks.
  exact,
  /// Each rank's sum crosses the link in bf16.
  bf16,
  /// No exchange: each rank is left with the sum of its own lanes.
  none,
};

struct Gradients {
  /// The bank whose first plane holds every parameter's gradient, once exchanged equal on all
  /// ranks.
  int bank = 0;
  /// By variable: whether the loss depends on it. The others' gradients are zero.
  std::vector<bool> reached;
};

/// Appends the backward pass of `loss`, a replicated scalar whose own gradient is `seed`, and the
/// exchange of the parameters' gradients, each bucket as soon as it is complete.
Gradients differentiate(Graph& graph, Value loss, Value seed, Exchange exchange = Exchange::exact);

/// What the backward pass computes again, in shares of the bytes of the forward pass's activations.
struct Recomputation {
  /// The share that is not kept, counted from the start of the network.
  double share = 1;
  /// The largest share in one segment. What passes from one segment to the next is kept.
  double segment_share = 0.1;
};

/// Trades time for memory in a differentiated graph: the backward pass makes a segment's
/// activations again when it gets there. Only nodes whose outputs are all per sample run twice,
/// with the statistics saved the first time, so there is no further exchange and no bit changes.
void recompute(Graph& graph, Value loss, const Recomputation& how);

}  // namespace lockstep::graph
