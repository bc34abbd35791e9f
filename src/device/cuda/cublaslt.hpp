#pragma once

#include <memory>
#include <string>

#include "lockstep/device/cuda/runtime.hpp"

#include "device/planning/algorithm.hpp"

namespace lockstep::device::cuda {

/// Pointwise convolutions as matrix products, with fp32 sums and without TF32.
Library cublaslt_library(std::shared_ptr<Streams> streams);

std::string cublaslt_version();

}  // namespace lockstep::device::cuda
