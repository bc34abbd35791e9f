#pragma once

#include <memory>
#include <string>

#include "lockstep/device/cuda/runtime.hpp"

#include "device/planning/algorithm.hpp"
#include "device/versions.hpp"

namespace lockstep::device::cuda {

/// cuDNN's precompiled, deterministic engines, in the order of its heuristics. Throws a Failure
/// if it has none for this GPU.
Library cudnn_library(std::shared_ptr<Streams> streams, const DeviceInfo& gpu);

std::string cudnn_version();
CudaVersions library_versions();

}  // namespace lockstep::device::cuda
