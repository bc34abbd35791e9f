#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "simgpu/core/footprint.hpp"

/// Device addresses lie in a range that the host cannot read, and none is ever used twice.
namespace simgpu {

/// Who has touched which of 64 bytes during the running kernel, a bit for each byte.
struct Cell {
  std::uint64_t read, written;          ///< By earlier owners.
  std::uint64_t own_read, own_written;  ///< By `owner`, a warp or a block.
  std::uint32_t owner;
  std::uint32_t epoch;  ///< The rest is stale unless this is the current one.
};

struct Allocation {
  Allocation(Address start, std::size_t bytes);
  ~Allocation();
  Allocation(const Allocation&) = delete;

  bool holds(Address address, std::size_t bytes) const {
    return address - base <= size && bytes <= size - (address - base);
  }

  Address base;
  std::size_t size;
  std::byte* data;
  Cell* cells;
  bool is_table = false;  ///< A module's variable with initial values, as the maths library has.
  std::vector<std::uint32_t> page_epochs;  ///< For every 64 cells.
  /// By offset, up to the next: the buffer of Lockstep's that last wrote there.
  std::map<std::size_t, const void*> owners{{0, nullptr}};
};

/// Aligned to 256 bytes and no more, and filled with NaNs.
Address allocate(std::size_t bytes);
void release(Address address);
std::size_t free_memory();
/// For what a library keeps for itself. False if there is no room.
bool take_memory(std::size_t bytes);
void return_memory(std::size_t bytes);

bool on_device(const void* pointer);
/// Fails unless all these bytes lie in one live allocation.
Allocation& allocation_of(Address address, std::size_t bytes);
std::string describe_address(Address address);

/// The storage behind a range, for work other than kernels. It is added to the footprint.
const std::byte* read_device(const void* pointer, std::size_t bytes, Footprint& footprint);
std::byte* write_device(const void* pointer, std::size_t bytes, Footprint& footprint);

void* allocate_pinned(std::size_t bytes);
void release_pinned(void* pointer);
/// Fails for a range that starts in pinned memory and leaves it.
bool is_pinned(const void* pointer, std::size_t bytes);

}  // namespace simgpu
