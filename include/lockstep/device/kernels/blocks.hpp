#pragma once

#include "lockstep/device/kernels/launch.hpp"
#include "lockstep/device/kernels/pack.hpp"
#include "lockstep/device/queue.hpp"

namespace lockstep::device {

/// On the CPU, fewer elements than this are not worth waking other threads for.
inline constexpr Index kParallelWork = 16384;

#ifdef __CUDACC__
template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads) block_kernel(const Kernel kernel) {
  __shared__ typename Kernel::Shared shared;
  await_earlier_kernels();
#pragma unroll
  for (int phase = 0; phase < Kernel::kPhases; ++phase) {
    if (phase > 0) __syncthreads();
    kernel(phase, blockIdx.x, static_cast<int>(threadIdx.x), shared);
  }
}
#endif

/// Launches a GPU kernel that is written as phases with a barrier between each two:
///
///     static constexpr int kThreads, kPhases;
///     struct Shared;
///     LOCKSTEP_HD void operator()(int phase, unsigned block, int thread, Shared&) const;
template <class Kernel>
void launch_blocks([[maybe_unused]] const Queue& queue, [[maybe_unused]] Index blocks,
                   [[maybe_unused]] const Kernel& kernel) {
#ifdef __CUDACC__
  if (blocks * Kernel::kThreads > Index{UINT32_MAX}) {
    throw Failure("a tensor is too large for one kernel; use a smaller batch or more ranks");
  }
  launch_kernel(queue, reinterpret_cast<const void*>(block_kernel<Kernel>),
                {.blocks = {blocks, 1, 1}, .threads = Kernel::kThreads}, &kernel);
#else
  throw Failure("a kernel outside an ops/ or kernels/ folder was launched on CUDA");
#endif
}

/// As launch_blocks, on either back end: for small work that does not merit a form for the CPU.
template <class Kernel>
void run_blocks(const Queue& queue, Index blocks, const Kernel& kernel) {
  if (queue.kind == Queue::Kind::cuda) return launch_blocks(queue, blocks, kernel);
  for (unsigned block = 0; Index{block} < blocks; ++block) {
    typename Kernel::Shared shared;
    for (int phase = 0; phase < Kernel::kPhases; ++phase) {
      for (int thread = 0; thread < Kernel::kThreads; ++thread)
        kernel(phase, block, thread, shared);
    }
  }
}

}  // namespace lockstep::device
