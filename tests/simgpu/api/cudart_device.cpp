// The runtime's calls about devices and errors.

#include <cstring>
#include <utility>

#include "simgpu/api/runtime_call.hpp"
#include "simgpu/core/gpu.hpp"
#include "simgpu/core/streams.hpp"

using namespace simgpu;

namespace {

void require_device(int device) {
  if (device < 0 || device >= gpu().count) fail(cudaErrorInvalidDevice, "there is no GPU ", device);
}

}  // namespace

cudaError_t cudaDriverGetVersion(int* version) {
  *version = gpu().driver;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = gpu().count;
  return *count > 0 ? cudaSuccess : last_error = cudaErrorNoDevice;
}

cudaError_t cudaSetDevice(int device) {
  return runtime_call(__func__, [&] {
    require_device(device);
    gpu().current = device;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return runtime_call(__func__, [&] { *device = gpu().current; });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return runtime_call(__func__, [&] {
    require_device(device);
    *properties = {};
    std::strcpy(properties->name, gpu().name);
    std::memset(properties->uuid.bytes, 0xa0 + device, sizeof(properties->uuid));
    properties->major = gpu().capability / 10;
    properties->minor = gpu().capability % 10;
    properties->multiProcessorCount = gpu().multiprocessors;
    properties->totalGlobalMem = gpu().memory;
    properties->sharedMemPerBlockOptin = gpu().most_shared;
    properties->warpSize = 32;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return runtime_call(__func__, [&] {
    require_device(device);
    switch (attribute) {
      case cudaDevAttrComputeCapabilityMajor:
        *value = gpu().capability / 10;
        break;
      case cudaDevAttrComputeCapabilityMinor:
        *value = gpu().capability % 10;
        break;
      case cudaDevAttrMultiProcessorCount:
        *value = gpu().multiprocessors;
        break;
      case cudaDevAttrMaxSharedMemoryPerBlockOptin:
        *value = gpu().most_shared;
        break;
      default:
        unsupported(text("device attribute ", attribute));
    }
  });
}

cudaError_t cudaDeviceSynchronize() {
  return runtime_call(__func__, [] {
    forbid_in_any_capture("waiting for the device");
    wait_for_all();
  });
}

cudaError_t cudaGetLastError() {
  runtime_call(__func__, [] {});
  return std::exchange(last_error, cudaSuccess);
}

const char* cudaGetErrorString(cudaError_t error) {
  thread_local std::string message;
  message = error == cudaSuccess ? "no error" : text("simulated CUDA error ", error);
  return message.c_str();
}
