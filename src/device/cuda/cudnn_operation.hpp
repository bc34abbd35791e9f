#pragma once

#include "lockstep/device/convolution.hpp"

#include "device/cuda/cudnn_descriptor.hpp"

namespace lockstep::device::cuda {

/// The ids of the tensors, in the order of ConvOperands.
inline constexpr std::int64_t kFirst = 1;
inline constexpr std::int64_t kSecond = 2;
inline constexpr std::int64_t kResult = 3;

/// One pass over all the problem's lanes as one batch. It may start at any lane of a tensor.
Descriptor convolution_operation(const ConvProblem& problem);

}  // namespace lockstep::device::cuda
