#pragma once

#include <bit>
#include <cstring>
#include <deque>
#include <span>

#include "simgpu/core/memory.hpp"
#include "simgpu/ptx/program.hpp"

namespace simgpu::ptx {

/// What all warps of a running kernel share.
struct Grid {
  const std::string* kernel = nullptr;
  std::span<const std::byte> parameters;
  std::span<std::byte> shared;
  std::vector<Cell> shared_cells;
  std::uint32_t epoch = 0;         ///< Of global memory: one for each launch.
  std::uint32_t shared_epoch = 0;  ///< A new one after each barrier.
  std::vector<std::pair<Allocation*, std::size_t>> touched_pages;
  AccessCounts counts;
  bool dependent = false;  ///< As in Launch.
};

/// A cp.async, which lands in each lane only when that waits for it.
struct LateCopy {
  Mask lanes;  ///< Those that have not landed.
  std::uint32_t bytes;
  std::array<std::uint32_t, kLanes> groups;
  std::array<Address, kLanes> targets;
  std::array<std::array<std::byte, 16>, kLanes> data;
};

struct Warp {
  /// Lanes that are at the same instruction.
  struct Group {
    std::uint32_t next;
    Mask lanes;
  };

  template <class T>
  T* at(Slot slot) {
    return reinterpret_cast<T*>(registers.data() + slot);
  }
  Mask& predicate(Slot slot) { return *at<Mask>(slot); }

  Grid* grid = nullptr;
  std::vector<std::byte> registers;
  std::vector<std::byte> local;  ///< Lane after lane.
  std::vector<Group> groups;
  std::deque<LateCopy> late_copies;
  std::array<std::uint32_t, kLanes> committed_groups{};
  Mask alive = 0;
  /// The lanes that may still overlap the kernel before: those that owe a griddepcontrol.wait.
  Mask early = 0;
  std::uint32_t index = 0;  ///< In its block.
  /// Who answers for its accesses to global memory: the block if that has barriers.
  std::uint32_t owner = 0;
  int first_atomic_lane = 0;
};

template <class Visitor>
[[gnu::always_inline]] inline void for_lanes(Mask lanes, const Visitor& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

}  // namespace simgpu::ptx
