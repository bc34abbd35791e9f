#pragma once

#include <memory>

#include "lockstep/device/convolution.hpp"

namespace lockstep::device {

/// Any convolution, by its definition, with a thread for each result. It is slow. It checks the
/// others, and serves the shapes that none of them takes. Results are per lane, as LaneBytes
/// describes.
std::unique_ptr<ConvKernel> direct_convolution(const ConvProblem& problem);

}  // namespace lockstep::device
