#pragma once

#include "lockstep/device/device.hpp"
#include "lockstep/graph/graph.hpp"

// A rank may run its lanes in several turns, and so hold the activations of one turn at a time.
// Each turn is a subtree of the lanes' sum, and the turns are added in that tree: no bit changes.
namespace lockstep::graph {

/// Whether nothing per sample depends on other samples, as it does through a batch norm in training
/// or a loss on gathered features.
bool can_take_turns(const Graph& graph);

/// Of at most `most_lanes` lanes each.
Index count_turns(const comm::Lanes& lanes, Index most_lanes);

/// Makes one node of all the per-sample work of a graph that `can_take_turns`. Collectives keep
/// their order, so other ranks need not take turns. The graph can afterwards only be lowered.
void take_turns(Graph& graph, Index most_lanes, const device::DeviceInfo& device);

}  // namespace lockstep::graph
