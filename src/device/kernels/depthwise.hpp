#pragma once

#include <memory>

#include "lockstep/device/convolution.hpp"

// Our own kernels for convolutions with a filter for each channel. Results are per lane, as
// LaneBytes describes.

namespace lockstep::device {

/// Whether we have a depthwise kernel for `problem`: a weight gradient must be 3, 5 or 7 wide.
bool suits_depthwise_kernel(const ConvProblem& problem);

/// Any pass, for a GPU. In bf16, cuDNN 9.19 has only its last-resort engine for these.
std::unique_ptr<ConvKernel> depthwise_convolution(const ConvProblem& problem);

/// On either back end: oneDNN is slow at 5x5, and cuDNN may have no engine from 16 bits to fp32.
std::unique_ptr<ConvKernel> depthwise_weight_gradient(const ConvProblem& problem);

}  // namespace lockstep::device
