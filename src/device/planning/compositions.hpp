#pragma once

#include <functional>

#include "device/planning/algorithm.hpp"

namespace lockstep::device {

// Kernels built from others. Their ingredients give results per lane, as LaneBytes describes.

/// Covers the lanes with calls for `step` of them, then one for the rest.
SharedKernel in_turns(const ConvProblem& problem, Index step, const Algorithm& algorithm);

/// The weight gradient that Device::convolution promises: the lanes' parts, added in the tree.
SharedKernel summed(const ConvProblem& problem, const Algorithm& parts);

/// The size of one lane's patch matrix. A pointwise convolution's input is that matrix already.
std::size_t patch_bytes(const ConvProblem& problem);

/// The matrix products that form the weight gradient of a convolution without groups from its
/// patches. A small weight would leave most of a GPU idle, so a lane's pixels are cut into slices
/// by a rule of lane shape alone, and each slice is a lane of the problem returned.
ConvProblem products_of(const ConvProblem& problem);

/// Each lane's weight gradient, given a kernel for products_of(problem).
SharedKernel lowered(const ConvProblem& problem, SharedKernel products);

}  // namespace lockstep::device
