#include "simgpu/core/memory.hpp"

#include <cstring>
#include <map>

#include <sys/mman.h>

#include "simgpu/core/gpu.hpp"
#include "simgpu/core/report.hpp"

namespace simgpu {
namespace {

constexpr std::size_t kReserved = std::size_t{1} << 42U;
constexpr std::size_t kGranule = std::size_t{1} << 20U;
constexpr int kPoison = 0xff;

struct Heap {
  Address base = reinterpret_cast<Address>(
      mmap(nullptr, kReserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::vector<std::shared_ptr<Allocation>> granules;
  std::size_t used = 0;
  std::map<const std::byte*, std::size_t> pinned;
};

Heap& heap() {
  static auto* const instance = new Heap;
  return *instance;
}

/// Pages that nothing touches take no memory.
void* map_zeros(std::size_t bytes) {
  void* pointer = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pointer == MAP_FAILED) unsupported(text(bytes, " bytes, which the host lacks"));
  return pointer;
}

std::size_t cell_bytes(std::size_t bytes) {
  return (bytes / 64 + 64) * sizeof(Cell);
}

Allocation* nearest(Address address) {
  const std::size_t granule = (address - heap().base) / kGranule;
  return granule < heap().granules.size() ? heap().granules[granule].get() : nullptr;
}

std::byte* touch(const void* pointer, std::size_t bytes, Footprint& footprint, bool writes) {
  const auto address = reinterpret_cast<Address>(pointer);
  const Allocation& allocation = allocation_of(address, bytes);
  footprint.add(address, address + bytes, writes);
  return allocation.data + (address - allocation.base);
}

}  // namespace

Allocation::Allocation(Address start, std::size_t bytes)
    : base(start),
      size(bytes),
      data(static_cast<std::byte*>(map_zeros(bytes + 1))),
      cells(static_cast<Cell*>(map_zeros(cell_bytes(bytes)))),
      page_epochs(bytes / 4096 + 1) {
  if (!gpu().dry) std::memset(data, kPoison, bytes);
}

Allocation::~Allocation() {
  munmap(data, size + 1);
  munmap(cells, cell_bytes(size));
}

Address allocate(std::size_t bytes) {
  if (bytes > free_memory()) fail(cudaErrorMemoryAllocation, "no room for ", bytes, " bytes");
  auto& granules = heap().granules;
  const std::size_t end = granules.size() + bytes / kGranule + 3;
  if (heap().base == reinterpret_cast<Address>(MAP_FAILED) || end * kGranule > kReserved) {
    unsupported("more device addresses than could be reserved");
  }
  const Address address = heap().base + (granules.size() + 1) * kGranule + 256;
  granules.resize(end, std::make_shared<Allocation>(address, bytes));
  heap().used += bytes;
  return address;
}

void release(Address address) {
  const Allocation* allocation = nearest(address);
  if (allocation == nullptr || allocation->base != address) {
    fail(cudaErrorInvalidValue, describe_address(address), " is not the start of an allocation");
  }
  heap().used -= allocation->size;
  const std::size_t first = (address - heap().base) / kGranule - 1;
  std::fill_n(heap().granules.begin() + first, allocation->size / kGranule + 3, nullptr);
}

std::size_t free_memory() {
  return gpu().memory - gpu().taken_by_others - heap().used;
}

bool take_memory(std::size_t bytes) {
  if (bytes > free_memory()) return false;
  heap().used += bytes;
  return true;
}

void return_memory(std::size_t bytes) {
  heap().used -= bytes;
}

bool on_device(const void* pointer) {
  return reinterpret_cast<Address>(pointer) - heap().base < kReserved;
}

Allocation& allocation_of(Address address, std::size_t bytes) {
  Allocation* allocation = nearest(address);
  if (allocation == nullptr || !allocation->holds(address, bytes)) {
    fail(cudaErrorIllegalAddress, "out of bounds: ", bytes, " bytes at ",
         describe_address(address));
  }
  return *allocation;
}

std::string describe_address(Address address) {
  if (const Allocation* allocation = nearest(address)) {
    return text("offset ", static_cast<std::int64_t>(address - allocation->base),
                " of an allocation of ", allocation->size);
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): device addresses are integers, never dereferenced.
  const auto* pointer = reinterpret_cast<const void*>(address);
  return text(pointer, on_device(pointer) ? " (freed device memory)" : " (not device memory)");
}

const std::byte* read_device(const void* pointer, std::size_t bytes, Footprint& footprint) {
  return touch(pointer, bytes, footprint, false);
}

std::byte* write_device(const void* pointer, std::size_t bytes, Footprint& footprint) {
  return touch(pointer, bytes, footprint, true);
}

void* allocate_pinned(std::size_t bytes) {
  void* pointer = map_zeros(bytes);
  heap().pinned[static_cast<std::byte*>(pointer)] = bytes;
  return pointer;
}

void release_pinned(void* pointer) {
  const auto entry = heap().pinned.extract(static_cast<std::byte*>(pointer));
  if (entry.empty()) fail(cudaErrorInvalidValue, pointer, " is not pinned memory");
  munmap(pointer, entry.mapped());
}

bool is_pinned(const void* pointer, std::size_t bytes) {
  const auto* begin = static_cast<const std::byte*>(pointer);
  auto entry = heap().pinned.upper_bound(begin);
  if (entry == heap().pinned.begin()) return false;
  --entry;
  const std::byte* end = entry->first + entry->second;
  if (begin < end && begin + bytes > end)
    fail(cudaErrorInvalidValue, "a copy leaves pinned memory");
  return begin < end;
}

}  // namespace simgpu
