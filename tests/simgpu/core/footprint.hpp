#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace simgpu {

using Address = std::uint64_t;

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

 private:
  std::vector<Range> read_;
  std::vector<Range> written_;
};

}  // namespace simgpu
