#include "simgpu/core/regions.hpp"

#include <algorithm>
#include <cstring>

#include "simgpu/core/gpu.hpp"
#include "simgpu/core/memory.hpp"
#include "simgpu/core/report.hpp"

namespace simgpu {
namespace {

Address start_of(const lockstep::device::Region& region) {
  return reinterpret_cast<Address>(region.address);
}

/// The entry of `owners` that begins at this offset.
auto split_owners(Allocation& allocation, std::size_t offset) {
  auto& owners = allocation.owners;
  return owners.emplace(offset, std::prev(owners.upper_bound(offset))->second).first;
}

}  // namespace

Confinement::Confinement(std::string launch, std::span<const lockstep::device::Region> regions)
    : launch_(std::move(launch)), regions_(regions.begin(), regions.end()) {
  std::erase_if(regions_, [](const auto& region) { return region.bytes == 0; });
  // A launch may read what it writes, so the writes take their bytes over first.
  std::ranges::stable_partition(regions_, &lockstep::device::Region::writes);
  for (const auto& region : regions_) {
    allowed_.add(start_of(region), start_of(region) + region.bytes, false);
    if (region.writes) allowed_.add(start_of(region), start_of(region) + region.bytes, true);
  }
  allowed_.close();
}

void Confinement::hand_over() const {
  for (const auto& region : regions_) {
    Allocation& allocation = allocation_of(start_of(region), region.bytes);
    if (region.buffer == nullptr) continue;
    const std::size_t offset = start_of(region) - allocation.base;
    const auto first = split_owners(allocation, offset);
    const auto last = split_owners(allocation, offset + region.bytes);
    const auto is_own = [&](const auto& run) { return run.second == region.buffer; };
    // Gaps are allowed: ranks with fewer subtrees than others leave slots of a buffer unused.
    if (!region.writes && std::none_of(first, last, is_own)) {
      fail(cudaErrorLaunchFailure, "launch `", launch_, "` reads a buffer that nothing wrote, at ",
           describe_address(start_of(region)));
    }
    for (auto run = first; run != last; ++run) {
      if (is_own(*run) || gpu().dry) continue;
      std::memset(allocation.data + run->first, 0xff, std::next(run)->first - run->first);
    }
    allocation.owners.erase(std::next(first), last);
    first->second = region.buffer;
  }
}

void Confinement::require_within(const Footprint& touched) const {
  for (const bool writes : {true, false}) {
    for (const Footprint::Range& range : touched.ranges(writes)) {
      const auto stray = allowed_.first_outside(range, writes);
      if (!stray) continue;
      const Allocation& allocation = allocation_of(*stray, 1);
      const auto inside = [&](const auto& region) { return allocation.holds(start_of(region), 1); };
      if (std::ranges::none_of(regions_, inside)) continue;
      fail(cudaErrorIllegalAddress, "launch `", launch_, writes ? "` writes" : "` reads",
           " outside its buffers, at ", describe_address(*stray));
    }
  }
}

std::shared_ptr<const Confinement>& confinement() {
  thread_local std::shared_ptr<const Confinement> current;
  return current;
}

}  // namespace simgpu
