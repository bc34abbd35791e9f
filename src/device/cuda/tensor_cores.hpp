#pragma once

#include <vector>

#include "device/planning/algorithm.hpp"

namespace lockstep::device::cuda {

/// Our own kernels for a problem on the thread's GPU, as OwnKernels describes them. With
/// `channels`, only those whose tiles have that many.
std::vector<SharedKernel> tensor_core_kernels(const ConvProblem& problem, int channels = 0);

}  // namespace lockstep::device::cuda
