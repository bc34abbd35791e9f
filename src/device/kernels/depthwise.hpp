#pragma once

#include <memory>

#include "lockstep/device/convolution.hpp"

namespace lockstep::device {

/// Whether this is the weight gradient of a depthwise convolution that is 3 or 5 wide.
bool suits_depthwise_kernel(const ConvProblem& problem);

/// For those, on either back end: oneDNN is slow at 5x5, and cuDNN may have no engine from 16 bits
/// to fp32. Results are per lane, as LaneBytes describes.
std::unique_ptr<ConvKernel> depthwise_weight_gradient(const ConvProblem& problem);

}  // namespace lockstep::device
