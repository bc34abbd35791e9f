#pragma once

#include <cstddef>
#include <vector>

#include "graph/memory_plan.hpp"

namespace lockstep::graph {

/// For each launch, the earlier ones that touch the same bytes of a buffer, where either writes.
std::vector<std::vector<std::size_t>> find_data_flow(const std::vector<LoweredLaunch>& launches);

/// For each launch, the earlier ones that it must follow: those that touch the same bytes, where
/// either writes, and the previous collective (of its own channel, if `channels_overlap`).
std::vector<std::vector<std::size_t>> find_dependencies(const std::vector<Buffer>& buffers,
                                                        const std::vector<LoweredLaunch>& launches,
                                                        const MemoryPlan& memory,
                                                        bool channels_overlap);

}  // namespace lockstep::graph
