#include "lockstep/device/kernels/copy.hpp"

#include "lockstep/device/kernels/map.hpp"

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
      map(queue, 1, count,
          Convert<float, T>{static_cast<const float*>(source), static_cast<T*>(target)});
    } else {
      map(queue, 1, count,
          Convert<T, float>{static_cast<const T*>(source), static_cast<float*>(target)});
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
