#pragma once

#include "lockstep/graph/graph.hpp"

namespace lockstep::nn {

/// Normalises each of `groups` equal runs of channels in each NHWC image by its own mean and
/// variance, in evaluation too. `scale` and `shift` are fp32 [C]. With a group for each channel,
/// that is an instance norm.
graph::Value group_norm(graph::Graph& graph, graph::Value x, graph::Value scale, graph::Value shift,
                        Index groups);

}  // namespace lockstep::nn
