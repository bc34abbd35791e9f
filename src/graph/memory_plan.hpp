#pragma once

#include <cstddef>
#include <vector>

#include "lockstep/graph/lowering.hpp"

namespace lockstep::graph {

struct MemoryPlan {
  /// By buffer: where one of the arena starts, and the launches during which it is alive.
  std::vector<std::size_t> offsets;
  std::vector<Range> lifetimes;
  std::size_t bytes = 0;
};

inline bool in_arena(const Buffer& buffer) {
  return !buffer.bank && !buffer.constant;
}

/// Lays out the arena so that buffers alive together are apart. With `overlapping_streams`, what
/// another stream uses lives a little longer: reusing it at once would make the main stream wait.
MemoryPlan plan_memory(const std::vector<Buffer>& buffers,
                       const std::vector<LoweredLaunch>& launches, bool overlapping_streams);

/// Lays out the arena for the buffers, launches and device of `lower`.
inline MemoryPlan plan_memory(Lowering& lower) {
  return plan_memory(lower.buffers(), lower.launches(),
                     lower.device().queue().kind != device::Queue::Kind::cpu);
}

}  // namespace lockstep::graph
