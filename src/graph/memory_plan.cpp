#include "graph/memory_plan.hpp"

#include <algorithm>
#include <functional>

namespace lockstep::graph {
namespace {

/// How many launches may pass while one of `stream` runs: about two layers for
/// a weight gradient, and a stage of a ResNet for a bucket.
Index lag_of(device::Stream stream) {
  if (stream == device::Stream::main) return 0;
  return stream == device::Stream::side ? 6 : 64;
}

std::vector<Range> find_lifetimes(const std::vector<Buffer>& buffers,
                                  const std::vector<LoweredLaunch>& launches, bool lag) {
  const Index count = std::ssize(launches);
  std::vector<Range> lifetimes(buffers.size());
  for (Index i = 0; i < count; ++i) {
    const Index end = std::min(count, i + 1 + (lag ? lag_of(launches[i].stream) : 0));
    for (const Access& access : launches[i].accesses) {
      Range& life = lifetimes[access.buffer];
      life = {life.size() == 0 ? i : life.begin, std::max(life.end, end)};
    }
  }
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].shared_with_host) lifetimes[i] = {0, count + 1};
  }
  return lifetimes;
}

}  // namespace

MemoryPlan plan_memory(const std::vector<Buffer>& buffers,
                       const std::vector<LoweredLaunch>& launches, bool overlapping_streams) {
  MemoryPlan plan{std::vector<std::size_t>(buffers.size()),
                  find_lifetimes(buffers, launches, overlapping_streams)};
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (in_arena(buffers[i]) && plan.lifetimes[i].size() > 0) order.push_back(i);
  }
  const auto padded = [&](std::size_t i) -> std::size_t {
    return round_up(static_cast<Index>(buffers[i].bytes), device::kAlignment);
  };
  const auto offset_of = [&](std::size_t i) { return plan.offsets[i]; };

  // Largest first, each in the lowest gap among those placed that are alive with it.
  std::ranges::stable_sort(order, std::greater<>(), padded);
  std::vector<std::size_t> placed;
  for (const std::size_t buffer : order) {
    const Range life = plan.lifetimes[buffer];
    std::size_t offset = 0;
    for (const std::size_t other : placed) {
      const Range other_life = plan.lifetimes[other];
      if (other_life.end <= life.begin || life.end <= other_life.begin) continue;
      if (offset + padded(buffer) <= offset_of(other)) break;
      offset = std::max(offset, offset_of(other) + padded(other));
    }
    plan.offsets[buffer] = offset;
    plan.bytes = std::max(plan.bytes, offset + padded(buffer));
    placed.insert(std::ranges::upper_bound(placed, offset, {}, offset_of), buffer);
  }
  return plan;
}

}  // namespace lockstep::graph
