#pragma once

#include <functional>

#include "device/planning/algorithm.hpp"

namespace lockstep::device {

// Kernels built from others. Their ingredients give results per lane, as LaneBytes describes.

/// Covers the lanes with calls for `step` of them, then one for the rest.
SharedKernel in_turns(const ConvProblem& problem, Index step, const Algorithm& algorithm);

/// The weight gradient that Device::convolution promises: the lanes' parts, added in the tree.
SharedKernel summed(const ConvProblem& problem, const Algorithm& parts);

/// The whole of an unfused problem, as Device::convolution promises it, from a kernel for one lane.
SharedKernel lane_by_lane(const ConvProblem& problem, const SharedKernel& one_lane);

/// A pointwise weight gradient as a library's batch of products. A small weight would leave most of
/// a GPU idle, so a lane's pixels are cut into slices by a rule of lane shape alone, and each slice
/// is a lane of the problem returned.
ConvProblem slices_as_lanes(const ConvProblem& problem);

/// Each lane's weight gradient, given a kernel for slices_as_lanes(problem).
SharedKernel sliced(const ConvProblem& problem, SharedKernel slices);

/// A weight gradient of 16-bit operands, given a kernel for their copies in fp32.
SharedKernel widened(const ConvProblem& problem, SharedKernel in_fp32);

}  // namespace lockstep::device
