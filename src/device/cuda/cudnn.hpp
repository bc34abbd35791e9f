#pragma once

#include <memory>
#include <string>

#include "device/cuda/runtime.hpp"
#include "device/planning/algorithm.hpp"

namespace lockstep::device::cuda {

/// cuDNN's precompiled, deterministic engines, in the order of its heuristics.
Library cudnn_library(std::shared_ptr<Streams> streams);

std::string cudnn_version();

}  // namespace lockstep::device::cuda
