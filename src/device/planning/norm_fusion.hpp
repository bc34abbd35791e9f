#pragma once

#include <cstddef>
#include <vector>

#include "lockstep/device/device.hpp"

#include "device/planning/algorithm.hpp"

namespace lockstep::device {

inline ConvProblem without_fusion(ConvProblem problem) {
  problem.fusion = {};
  return problem;
}

/// `kernel`, which does the `absorbed` part of the problem's fusion, with the rest as passes of
/// their own.
SharedKernel with_norm_passes(const ConvProblem& problem, const ConvFusion& absorbed,
                              SharedKernel kernel);

/// Made-up inputs for the passes that a problem fuses.
class NormProbe {
 public:
  NormProbe(Device& device, const ConvProblem& problem);

  /// The sizes of what those passes write, apart from the convolution's result.
  std::vector<std::size_t> output_bytes() const;
  /// Adds the passes' operands, which write to `outputs`.
  void add_to(ConvOperands& operands, const std::vector<std::byte*>& outputs) const;

 private:
  ConvProblem problem_;
  Memory activations_;
  Memory constants_;
};

}  // namespace lockstep::device
