#pragma once

#include <type_traits>
#include <vector>

#include "lockstep/comm/world.hpp"

namespace lockstep::comm {

/// Collective. Each rank's `own`, in rank order.
template <class T>
  requires std::is_trivially_copyable_v<T>
std::vector<T> gather_values(World& world, const T& own) {
  std::vector<T> values(world.size(), own);
  std::vector<std::size_t> offsets(values.size() + 1);
  for (std::size_t rank = 0; rank < offsets.size(); ++rank) offsets[rank] = rank * sizeof(T);
  world.all_gather(std::as_writable_bytes(std::span(values)), offsets);
  return values;
}

}  // namespace lockstep::comm
