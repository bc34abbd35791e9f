#pragma once

#include <optional>

#include "lockstep/graph/graph.hpp"

namespace lockstep::graph {

/// If `pool` is a max pool, one node that pools the output of `norm` without storing it. The norm
/// has no residual, and ends in a ReLU or nothing.
std::optional<Node> pool_of_norm(const Node& pool, const Node& norm);

}  // namespace lockstep::graph
