#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace simgpu {

using Address = std::uint64_t;

/// A kernel's accesses to memory, each by a whole warp. They are counted only for SIMGPU_COUNTS.
struct AccessCounts {
  std::uint64_t global = 0;
  std::uint64_t uncoalesced = 0;
  std::uint64_t shared = 0;
  std::uint64_t conflicts = 0;  ///< The wavefronts that bank conflicts add.
  std::uint64_t main_loop_conflicts = 0;
};

/// The bytes of device memory that a piece of work has really read and written.
class Footprint {
 public:
  void add(Address begin, Address end, bool writes);
  /// After the last add.
  void close();
  /// For a library call, whose results may not lie on its operands.
  void require_no_overlap();
  /// A byte that one of two closed footprints writes and the other touches.
  std::optional<Address> conflict_with(const Footprint& other) const;

  struct Range {
    Address begin;
    Address end;
  };

  const std::vector<Range>& ranges(bool writes) const { return writes ? written_ : read_; }
  /// The first byte of `range` that this closed footprint does not read, or write.
  std::optional<Address> first_outside(Range range, bool writes) const;

  AccessCounts accesses;
  /// Of the written bytes, those that a library call may use for itself.
  std::size_t workspace_bytes = 0;

 private:
  std::vector<Range> read_;
  std::vector<Range> written_;
};

}  // namespace simgpu
