#include "simgpu/core/footprint.hpp"

#include <algorithm>

#include "simgpu/core/report.hpp"

namespace simgpu {
namespace {

using Ranges = std::vector<Footprint::Range>;

void merge(Ranges& ranges) {
  std::ranges::sort(ranges, {}, &Footprint::Range::begin);
  Ranges merged;
  for (const auto& range : ranges) {
    if (merged.empty() || merged.back().end < range.begin) merged.push_back(range);
    merged.back().end = std::max(merged.back().end, range.end);
  }
  ranges = std::move(merged);
}

std::optional<Address> shared_byte(const Ranges& first, const Ranges& second) {
  if (first.size() > second.size()) return shared_byte(second, first);
  for (const auto& range : first) {
    const auto next = std::ranges::upper_bound(second, range.begin, {}, &Footprint::Range::end);
    if (next == second.end()) break;
    if (next->begin < range.end) return std::max(next->begin, range.begin);
  }
  return std::nullopt;
}

}  // namespace

void Footprint::add(Address begin, Address end, bool writes) {
  Ranges& ranges = writes ? written_ : read_;
  if (!ranges.empty() && ranges.back().end == begin) {
    ranges.back().end = end;
  } else if (begin < end) {
    ranges.push_back({begin, end});
  }
}

void Footprint::close() {
  merge(read_);
  merge(written_);
}

void Footprint::require_no_overlap() {
  close();
  if (shared_byte(read_, written_))
    fail(cudaErrorLaunchFailure, "a result or workspace overlaps an operand");
}

std::optional<Address> Footprint::conflict_with(const Footprint& other) const {
  if (const auto byte = shared_byte(written_, other.written_)) return byte;
  if (const auto byte = shared_byte(written_, other.read_)) return byte;
  return shared_byte(read_, other.written_);
}

std::optional<Address> Footprint::first_outside(Range range, bool writes) const {
  const auto next = std::ranges::upper_bound(ranges(writes), range.begin, {}, &Range::end);
  if (next == ranges(writes).end() || next->begin > range.begin) return range.begin;
  return next->end < range.end ? std::optional(next->end) : std::nullopt;
}

}  // namespace simgpu
