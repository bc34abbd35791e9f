#include "lockstep/device/kernels/launch.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/device/cuda/runtime.hpp"

#include "device/cuda/switches.hpp"

namespace lockstep::device {
namespace {

constexpr int kFirstWithEarlyLaunch = 90;

/// Before CUDA 12.3, in the runtime or the driver, a graph cannot hold an early launch.
bool launches_early() {
  constexpr int kFirstVersion = 12030;
  int driver = 0;
  cudaDriverGetVersion(&driver);
  return !cuda::turned_off("LOCKSTEP_EARLY_LAUNCH") &&
         std::min(driver, CUDART_VERSION) >= kFirstVersion;
}

void require_started(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw Failure("a CUDA kernel did not start: {}", cudaGetErrorString(status));
}

/// Lets a kernel have all the shared memory that a block can, so that no launch has to ask.
void allow_all_shared_memory(const void* function) {
  require_started(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       static_cast<int>(cuda::most_shared_bytes())));
}

struct Loaded {
  int architecture = 0;
  bool has_all_shared_memory = false;
};

/// A thread keeps to one GPU.
Loaded& loaded(const void* function) {
  thread_local std::map<const void*, Loaded> kernels;
  Loaded& kernel = kernels[function];
  if (kernel.architecture == 0) {
    cudaFuncAttributes attributes{};
    require_started(cudaFuncGetAttributes(&attributes, function));
    kernel.architecture = attributes.ptxVersion;
  }
  return kernel;
}

}  // namespace

int architecture_of(const void* function) {
  return loaded(function).architecture;
}

void launch_kernel(const Queue& queue, const void* function, const KernelGrid& grid,
                   const void* argument) {
  Loaded& kernel = loaded(function);
  if (grid.dynamic_shared_bytes > 0 && !std::exchange(kernel.has_all_shared_memory, true)) {
    allow_all_shared_memory(function);
  }
  cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  // Code for an older GPU does not wait, even on a newer one.
  const bool waits = launches_early() && kernel.architecture >= kFirstWithEarlyLaunch;
  const auto [x, y, z] = grid.blocks;
  const cudaLaunchConfig_t config{.gridDim = dim3(x, y, z),
                                  .blockDim = dim3(grid.threads),
                                  .dynamicSmemBytes = grid.dynamic_shared_bytes,
                                  .stream = static_cast<cudaStream_t>(queue.stream),
                                  .attrs = &early,
                                  .numAttrs = waits ? 1U : 0U};
  void* arguments = const_cast<void*>(argument);
  require_started(cudaLaunchKernelExC(&config, function, &arguments));
}

}  // namespace lockstep::device
