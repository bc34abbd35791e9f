#pragma once

#include "lockstep/device/device.hpp"

namespace lockstep::device {

/// What a build without CUDA has to say of this host. It asks NVIDIA's driver, if there is one.
CudaStatus status_without_cuda();

}  // namespace lockstep::device
