#pragma once

#include <cstring>

#include "lockstep/device/kernels/pack.hpp"
#include "lockstep/device/queue.hpp"

#ifdef __CUDACC__
#include <cuda_runtime.h>
#endif

namespace lockstep::device {

/// On the CPU, fewer elements than this are not worth waking other threads for.
inline constexpr Index kParallelWork = 16384;

#ifdef __CUDACC__
template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads) block_kernel(const Kernel kernel) {
  __shared__ typename Kernel::Shared shared;
#pragma unroll
  for (int phase = 0; phase < Kernel::kPhases; ++phase) {
    if (phase > 0) __syncthreads();
    kernel(phase, blockIdx.x, static_cast<int>(threadIdx.x), shared);
  }
}
#endif

/// Runs a GPU kernel that is written as phases with a barrier between each two:
///
///     static constexpr int kThreads, kPhases;
///     struct Shared;
///     LOCKSTEP_HD void operator()(int phase, unsigned block, int thread, Shared&) const;
///
/// In that form the CPU can run it too, so the tests check its indexing without a GPU.
template <class Kernel>
void run_blocks(const Queue& queue, Index blocks, const Kernel& kernel) {
  if (blocks * Kernel::kThreads > Index{UINT32_MAX}) {
    throw Failure("a tensor is too large for one kernel; use a smaller batch or more ranks");
  }
  if (queue.kind == Queue::Kind::cuda) {
#ifdef __CUDACC__
    block_kernel<<<static_cast<unsigned>(blocks), Kernel::kThreads, 0,
                   static_cast<cudaStream_t>(queue.stream)>>>(kernel);
    if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) {
      throw Failure("a CUDA kernel did not start: {}", cudaGetErrorString(status));
    }
    return;
#else
    throw Failure("a kernel outside an ops/ or kernels/ folder was launched on CUDA");
#endif
  }
  // Backwards and over garbage, so that a missing barrier or an unwritten slot shows.
  for (Index block = blocks - 1; block >= 0; --block) {
    typename Kernel::Shared shared;
    std::memset(static_cast<void*>(&shared), 0xff, sizeof(shared));
    for (int phase = 0; phase < Kernel::kPhases; ++phase) {
      for (int thread = Kernel::kThreads - 1; thread >= 0; --thread) {
        kernel(phase, static_cast<unsigned>(block), thread, shared);
      }
    }
  }
}

}  // namespace lockstep::device
