#pragma once

#include "lockstep/graph/graph.hpp"

namespace lockstep::nn {

/// Normalises each channel of each NHWC image by its own mean and variance, in evaluation too.
/// `scale` and `shift` are fp32 [C].
graph::Value instance_norm(graph::Graph& graph, graph::Value x, graph::Value scale,
                           graph::Value shift);

}  // namespace lockstep::nn
