#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "lockstep/base/error.hpp"
#include "lockstep/device/convolution.hpp"

namespace lockstep::device {

using SharedKernel = std::shared_ptr<const ConvKernel>;

/// A library will not run an algorithm on a problem, and would say the same on any rank.
class Refusal : public Failure {
 public:
  using Failure::Failure;
};

/// One way to compute a convolution, as a single call for any number of lanes. Results are per
/// lane, as LaneBytes describes. Making the kernel, and running it, may throw Refusal.
using Algorithm = std::function<SharedKernel(Index lanes)>;

/// The deterministic algorithms for a problem, the likely fastest first. The list depends on the
/// problem and the device model alone.
using Library = std::function<std::vector<Algorithm>(const ConvProblem&)>;

/// Our own kernels for a whole problem, as Device::convolution promises them, the likely fastest
/// first. All give the same bits. Whether there are any depends on the lane and the device model.
using OwnKernels = std::function<std::vector<SharedKernel>(const ConvProblem&)>;

inline constexpr const char* kOwnKernelRemedy =
    "Please report it. Until it is mended, LOCKSTEP_OWN_CONVOLUTIONS=0 trains on NVIDIA's "
    "libraries alone.";

inline ConvProblem with_lanes(ConvProblem problem, Index lanes) {
  problem.lanes = lanes;
  return problem;
}

}  // namespace lockstep::device
