#pragma once

#include <array>
#include <cstddef>

#include "lockstep/base/shape.hpp"
#include "lockstep/device/queue.hpp"

namespace lockstep::device {

struct KernelGrid {
  std::array<Index, 3> blocks;
  int threads = 0;
  std::size_t dynamic_shared_bytes = 0;
};

/// Launches a __global__ function of one argument, which must begin with await_earlier_kernels.
/// Only a build with CUDA has it.
void launch_kernel(const Queue& queue, const void* function, const KernelGrid& grid,
                   const void* argument);

/// The architecture whose code this GPU runs for `function`, such as 80.
int architecture_of(const void* function);

#ifdef __CUDACC__
/// From sm_90 on, a kernel's blocks may start while the kernel before it still runs, which hides
/// the time that a launch takes. This waits for that kernel, and lets the next one start.
__device__ __forceinline__ void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}
#endif

}  // namespace lockstep::device
