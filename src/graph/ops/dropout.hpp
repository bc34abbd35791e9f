#pragma once

#include <cstdint>
#include <string_view>

#include "lockstep/graph/graph.hpp"

namespace lockstep::graph {

/// Samples of bytes, each 0 with `probability` and otherwise 1.
Value random_mask(Graph& graph, const Shape& shape, double probability, std::uint64_t seed,
                  std::string_view purpose);

}  // namespace lockstep::graph
