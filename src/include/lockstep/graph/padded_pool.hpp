#pragma once

#include "lockstep/graph/ops.hpp"

namespace lockstep::graph {

/// As `average_pool`, but the padding counts as zeros, which is PyTorch's default. The window may
/// not have `ceil`.
Value padded_average_pool(Graph& graph, Value x, const PoolWindow& window);

}  // namespace lockstep::graph
