#pragma once

#include "lockstep/graph/graph.hpp"

namespace lockstep::graph {

/// A 1x1 convolution of `columns`, [N, H, W, K], with `weight`, which has K elements for each
/// output channel in any shape.
Value convolve_columns(Graph& graph, Value columns, Value weight);

}  // namespace lockstep::graph
