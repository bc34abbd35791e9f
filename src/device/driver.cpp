#include "device/driver.hpp"

#include <dlfcn.h>

namespace lockstep::device {
namespace {

/// The number of GPUs that the driver lets this process use.
int gpus_of_driver() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (driver == nullptr) return 0;
  const auto start = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  const auto count = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDeviceGetCount"));
  int gpus = 0;
  return start(0) == 0 && count(&gpus) == 0 ? gpus : 0;
}

}  // namespace

CudaStatus status_without_cuda() {
  if (gpus_of_driver() == 0) return {.why_none = "this build has no CUDA back end"};
  return {.why_none =
              "this host has a GPU, but this build has no CUDA back end. With nvcc, cuDNN and NCCL "
              "installed (docs/gpu.md), build again: scripts/build.sh -DLOCKSTEP_CUDA=ON lockstep",
          .unused_gpu = true};
}

}  // namespace lockstep::device
