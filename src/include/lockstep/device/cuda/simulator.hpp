#pragma once

#include <cstddef>
#include <string>

#include <driver_types.h>

#include "lockstep/device/device.hpp"

/// Only the simulated GPU of tests/simgpu defines this. Until the next call, work that the thread
/// queues may touch an allocation with one of these regions only where they allow it.
extern "C" [[gnu::weak]] void simgpu_confine(cudaStream_t stream, const char* launch,
                                             const lockstep::device::Region* regions,
                                             std::size_t count);

namespace lockstep::device::cuda {

inline bool simulated() {
  return simgpu_confine != nullptr;
}

inline std::string marked_if_simulated(const std::string& version) {
  return simulated() ? version + " (simulated)" : version;
}

}  // namespace lockstep::device::cuda
