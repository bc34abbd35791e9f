// The runtime's allocations, copies and fills.

#include <cstring>
#include <string_view>
#include <utility>

#include "simgpu/api/runtime_call.hpp"
#include "simgpu/core/gpu.hpp"
#include "simgpu/core/memory.hpp"
#include "simgpu/core/streams.hpp"

using namespace simgpu;

namespace {

/// While there are some, pinned memory may change without the host's doing.
int downloads_in_flight = 0;

std::size_t hash_of(const void* bytes, std::size_t count) {
  return std::hash<std::string_view>{}({static_cast<const char*>(bytes), count});
}

void require_range(const void* pointer, std::size_t bytes) {
  try {
    allocation_of(reinterpret_cast<Address>(pointer), bytes);
  } catch (const Fault& fault) {
    fail(cudaErrorInvalidValue, fault.message);
  }
}

void copy_on_device(void* target, const void* source, std::size_t bytes, cudaStream_t stream) {
  const auto distance = static_cast<const char*>(target) - static_cast<const char*>(source);
  require_argument(std::cmp_greater_equal(std::abs(distance), bytes), "source and target overlap");
  submit(stream, make_work("a copy on the device", [=](Footprint& footprint) {
           std::memcpy(write_device(target, bytes, footprint),
                       read_device(source, bytes, footprint), bytes);
         }));
}

/// Pageable memory is read at once. Pinned memory, and any in a graph, is read when the copy runs.
void upload(void* target, const void* source, std::size_t bytes, cudaStream_t stream) {
  const bool captured = stream_of(stream).capture != nullptr;
  const bool late = is_pinned(source, bytes) || captured;
  const bool watched = late && !captured && downloads_in_flight == 0;
  const std::size_t hash = watched ? hash_of(source, bytes) : 0;
  const std::string staged(static_cast<const char*>(source), late ? 0 : bytes);
  const auto copy = [=](Footprint& footprint) {
    if (watched && hash_of(source, bytes) != hash) {
      fail(cudaErrorLaunchFailure,
           "race with the host, which changed pinned memory before it was copied");
    }
    std::memcpy(write_device(target, bytes, footprint), late ? source : staged.data(), bytes);
  };
  submit(stream, make_work("a copy to the device", copy, /*counted=*/false));
}

/// For pageable memory the host may wait, but a program cannot count on it.
void download(void* target, const void* source, std::size_t bytes, cudaStream_t stream) {
  is_pinned(target, bytes);  // Fails if the copy runs over the end.
  Step step = [=](Footprint& footprint) {
    std::memcpy(target, read_device(source, bytes, footprint), bytes);
    --downloads_in_flight;
    return true;
  };
  const auto issue = [step = std::move(step)] {
    ++downloads_in_flight;
    return step;
  };
  submit(stream, std::make_shared<Work>(Work{"a copy from the device", issue, /*counted=*/false}));
}

cudaMemcpyKind kind_of_copy(bool from_device, bool to_device) {
  if (from_device) return to_device ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost;
  return to_device ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost;
}

void copy(void* target, const void* source, std::size_t bytes, cudaMemcpyKind kind,
          cudaStream_t stream) {
  if (bytes == 0) return;
  if (kind > cudaMemcpyDefault) fail(cudaErrorInvalidMemcpyDirection, "no such kind of copy");
  const bool to_device = on_device(target);
  const bool from_device = on_device(source);
  require_argument(kind == cudaMemcpyDefault || kind == kind_of_copy(from_device, to_device),
                   "the kind of copy does not fit its pointers");
  if (to_device) require_range(target, bytes);
  if (from_device) require_range(source, bytes);
  if (from_device && to_device) return copy_on_device(target, source, bytes, stream);
  if (to_device) return upload(target, source, bytes, stream);
  if (from_device) return download(target, source, bytes, stream);
  unsupported("a copy from host to host");
}

}  // namespace

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  return runtime_call(__func__, [&] {
    forbid_in_strict_capture("allocating");
    if (bytes > free_memory()) fail(cudaErrorMemoryAllocation, "");
    *pointer = bytes == 0 ? nullptr : reinterpret_cast<void*>(allocate(bytes));
  });
}

cudaError_t cudaFree(void* pointer) {
  return runtime_call(__func__, [&] {
    if (pointer == nullptr) return;
    forbid_in_strict_capture("freeing");
    wait_for_all();
    release(reinterpret_cast<Address>(pointer));
  });
}

cudaError_t cudaMallocHost(void** pointer, std::size_t bytes) {
  return runtime_call(__func__, [&] {
    forbid_in_strict_capture("pinning");
    *pointer = allocate_pinned(bytes);
  });
}

cudaError_t cudaHostAlloc(void** pointer, std::size_t bytes, unsigned flags) {
  if (flags != cudaHostAllocDefault) unsupported("mapped or write-combined memory");
  return cudaMallocHost(pointer, bytes);
}

cudaError_t cudaFreeHost(void* pointer) {
  return runtime_call(__func__, [&] {
    if (pointer == nullptr) return;
    forbid_in_strict_capture("freeing");
    wait_for_all();
    release_pinned(pointer);
  });
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return runtime_call(__func__, [&] {
    *free = free_memory();
    *total = gpu().memory;
  });
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, std::size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  return runtime_call(__func__, [&] { copy(target, source, bytes, kind, stream); });
}

cudaError_t cudaMemcpy(void* target, const void* source, std::size_t bytes, cudaMemcpyKind kind) {
  return runtime_call(__func__, [&] {
    if (!on_device(source)) wait_for(end_of(nullptr));
    copy(target, source, bytes, kind, nullptr);
    if (!on_device(target) || is_pinned(source, bytes)) wait_for(end_of(nullptr));
  });
}

cudaError_t cudaMemsetAsync(void* target, int value, std::size_t bytes, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    if (bytes == 0) return;
    require_range(target, bytes);
    submit(stream, make_work("a fill", [=](Footprint& footprint) {
             std::byte* data = write_device(target, bytes, footprint);
             if (!gpu().dry) std::memset(data, value, bytes);
           }));
  });
}
