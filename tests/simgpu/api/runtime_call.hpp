#pragma once

#include <cuda_runtime_api.h>

#include "simgpu/core/scheduler.hpp"

namespace simgpu {

inline thread_local cudaError_t last_error = cudaSuccess;

/// The frame of each call of the runtime: it locks the device, and turns a Fault into a code.
template <class Body>
cudaError_t runtime_call(const char* name, const Body& body) {
  const auto lock = lock_device();
  try {
    require_health();
    body();
    return cudaSuccess;
  } catch (const Fault& fault) {
    if (!fault.message.empty()) complain(text(name, ": ", fault.message));
    if (fault.code != cudaErrorNotReady) last_error = fault.code;
    return fault.code;
  }
}

inline void require_argument(bool valid, const char* fault) {
  if (!valid) fail(cudaErrorInvalidValue, fault);
}

}  // namespace simgpu
