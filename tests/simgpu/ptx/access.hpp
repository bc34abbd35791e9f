#pragma once

#include "simgpu/core/report.hpp"
#include "simgpu/ptx/warp.hpp"

namespace simgpu::ptx {

/// Where a space appears among generic addresses.
constexpr Address window_of(Space space) {
  return space <= Space::global ? 0 : Address{0xf0U + static_cast<unsigned>(space)} << 56U;
}

/// The space that a generic address lies in.
constexpr Space space_at(Address address) {
  return address >= window_of(Space::shared) && address < window_of(Space::param) + (1U << 30U)
             ? static_cast<Space>(address >> 56U & 15U)
             : Space::global;
}

/// The checked way to memory, for the lanes of one instruction. Sizes are powers of two up to 16.
///
/// It is a race to read what another owner has written, or to change what another has touched.
/// Writing the value that is there already is allowed.
class Access {
 public:
  Access(Warp& warp, Space space) : warp_(warp), grid_(*warp.grid), space_(space) {}

  [[gnu::always_inline]] const std::byte* read(int lane, Address address, std::size_t bytes) {
    const Found found = find(lane, address, bytes);
    if (found.cell != nullptr) {
      if ((found.cell->written & found.bits) != 0)
        race(lane, address, "reads what another has written");
      found.cell->own_read |= found.bits;
    }
    return found.data;
  }

  [[gnu::always_inline]] std::byte* write(int lane, Address address, const void* value,
                                          std::size_t bytes) {
    const Found found = find(lane, address, bytes);
    if (found.cell != nullptr) {
      if (((found.cell->written | found.cell->read) & found.bits) != 0 &&
          std::memcmp(found.data, value, bytes) != 0) {
        race(lane, address, "changes what another has read or written");
      }
      found.cell->own_written |= found.bits;
    } else if (space_ == Space::param) {
      fail(cudaErrorIllegalAddress, "a store to a kernel's parameter");
    }
    return static_cast<std::byte*>(std::memcpy(found.data, value, bytes));
  }

  /// For a volatile load, by which a kernel says that it expects another to be writing.
  const std::byte* peek(int lane, Address address, std::size_t bytes) {
    return find(lane, address, bytes).data;
  }

  std::byte* atomic(int lane, Address address, std::size_t bytes) {
    const Found found = find(lane, address, bytes);
    if (found.cell == nullptr) fail(cudaErrorInvalidAddressSpace, "an atomic on private memory");
    found.cell->own_read |= found.bits;
    found.cell->own_written |= found.bits;
    return found.data;
  }

  [[noreturn, gnu::cold, gnu::noinline]] void race(int lane, Address address,
                                                   const char* what) const {
    fail(cudaErrorLaunchFailure,
         text("race between threads: thread ", warp_.index * kLanes + lane, ' ', what, " at ",
              space_ == Space::shared ? text("shared offset ", address) : describe_address(address),
              " in ", demangled(*grid_.kernel)));
  }

 private:
  struct Found {
    std::byte* data;
    Cell* cell;
    std::uint64_t bits;
  };

  [[gnu::always_inline]] Found find(int lane, Address address, std::size_t bytes) {
    if ((address & (bytes - 1)) != 0) misaligned(address, bytes);
    Space space = space_;
    if (space == Space::generic) {
      space = space_at(address);
      address -= window_of(space);
    }
    const std::uint64_t bits = ((std::uint64_t{1} << bytes) - 1) << address % 64;
    if (space == Space::global) {
      if ((warp_.early >> lane & 1U) != 0) too_early(lane, address);
      if (last_ == nullptr || !last_->holds(address, bytes)) last_ = &allocation_of(address, bytes);
      const std::size_t offset = address - last_->base;
      Cell& cell = last_->cells[offset / 64];
      if (claim(cell, grid_.epoch, warp_.owner) &&
          last_->page_epochs[offset / 4096] != grid_.epoch) {
        last_->page_epochs[offset / 4096] = grid_.epoch;
        grid_.touched_pages.emplace_back(last_, offset / 4096);
      }
      return {last_->data + offset, &cell, bits};
    }
    if (space == Space::shared) {
      std::byte* data = within(grid_.shared, address, bytes, "shared memory");
      claim(grid_.shared_cells[address / 64], grid_.shared_epoch, warp_.index);
      return {data, &grid_.shared_cells[address / 64], bits};
    }
    if (space == Space::param) {
      return {const_cast<std::byte*>(within(grid_.parameters, address, bytes, "parameters"))};
    }
    const std::size_t size = warp_.local.size() / kLanes;
    return {
        within(std::span(warp_.local).subspan(lane * size, size), address, bytes, "local memory")};
  }

  /// Says whether the cell is new to this epoch.
  [[gnu::always_inline]] static bool claim(Cell& cell, std::uint32_t epoch, std::uint32_t owner) {
    if (cell.epoch != epoch) {
      cell = {.owner = owner, .epoch = epoch};
      return true;
    }
    if (cell.owner != owner) {
      cell = {cell.read | cell.own_read, cell.written | cell.own_written, 0, 0, owner, epoch};
    }
    return false;
  }

  template <class Byte>
  static Byte* within(std::span<Byte> memory, Address offset, std::size_t bytes, const char* name) {
    if (offset >= memory.size() || bytes > memory.size() - offset) {
      fail(cudaErrorIllegalAddress, "out of bounds: offset ", static_cast<std::int64_t>(offset),
           " of ", memory.size(), " bytes of ", name);
    }
    return memory.data() + offset;
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void misaligned(Address address,
                                                                std::size_t bytes) {
    fail(cudaErrorMisalignedAddress, "misaligned: ", bytes, " bytes at ",
         describe_address(address));
  }

  [[noreturn, gnu::cold, gnu::noinline]] void too_early(int lane, Address address) const {
    fail(cudaErrorLaunchFailure, "race with the kernel before: thread ",
         warp_.index * kLanes + lane, " touches ", describe_address(address),
         " before its griddepcontrol.wait");
  }

  Warp& warp_;
  Grid& grid_;
  Space space_;
  Allocation* last_ = nullptr;
};

}  // namespace simgpu::ptx
