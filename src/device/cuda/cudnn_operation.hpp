#pragma once

#include "lockstep/device/convolution.hpp"

#include "device/cuda/cudnn_descriptor.hpp"

namespace lockstep::device::cuda {

/// The ids of the tensors, in the order of ConvOperands.
enum TensorId : std::int64_t { kFirst = 1, kSecond, kResult };

/// One pass over all the problem's lanes as one batch. It may start at any lane of a tensor.
Descriptor convolution_operation(const ConvProblem& problem);

}  // namespace lockstep::device::cuda
