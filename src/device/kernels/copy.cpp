#include "lockstep/device/kernels/copy.hpp"

#include <cstdint>

#include "lockstep/device/kernels/map.hpp"

#ifdef __CUDACC__
#include <cuda_runtime.h>
#endif

namespace lockstep::device {
namespace {

template <class From, class To>
struct Convert {
  const From* source;
  To* target;

  template <int W>
  LOCKSTEP_HD void at(Index /*row*/, Index i) const {
    store(target + i, load<W>(source + i));
  }
};

template <class T>
bool starts_a_pack(const T* address) {
  return reinterpret_cast<std::uintptr_t>(address) % alignof(detail::Stored<T, kWide>) == 0;
}

/// A run of lanes may start anywhere, even if its length suits packs.
template <class From, class To>
void convert_as(const Queue& queue, const void* source, void* target, Index count) {
  const Convert<From, To> copy{static_cast<const From*>(source), static_cast<To*>(target)};
  if (starts_a_pack(copy.source) && starts_a_pack(copy.target)) return map(queue, 1, count, copy);
  detail::map_packs<1>(queue, 1, count, copy);
}

#ifdef __CUDACC__
void check(cudaError_t status) {
  if (status != cudaSuccess) throw Failure("a copy on the GPU: {}", cudaGetErrorString(status));
}
#endif

}  // namespace

void convert(const Queue& queue, const void* source, DType from, void* target, DType to,
             Index count) {
  if (from == to) return copy_bytes(queue, source, target, count * size_of(to));
  if (from != DType::f32 && to != DType::f32) {
    throw Failure("no conversion from {} to {}", to_string(from), to_string(to));
  }
  with_activation_type(from == DType::f32 ? to : from, [&]<class T>(T) {
    if (from == DType::f32) {
      convert_as<float, T>(queue, source, target, count);
    } else {
      convert_as<T, float>(queue, source, target, count);
    }
  });
}

void copy_bytes(const Queue& queue, const void* source, void* target, std::size_t bytes) {
  if (queue.kind == Queue::Kind::trace) return;
#ifdef __CUDACC__
  if (queue.kind == Queue::Kind::cuda) {
    return check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToDevice,
                                 static_cast<cudaStream_t>(queue.stream)));
  }
#endif
  std::memcpy(target, source, bytes);
}

void fill_bytes(const Queue& queue, void* target, std::byte value, std::size_t bytes) {
  if (queue.kind == Queue::Kind::trace) return;
#ifdef __CUDACC__
  if (queue.kind == Queue::Kind::cuda) {
    return check(cudaMemsetAsync(target, static_cast<int>(value), bytes,
                                 static_cast<cudaStream_t>(queue.stream)));
  }
#endif
  std::memset(target, static_cast<int>(value), bytes);
}

}  // namespace lockstep::device
