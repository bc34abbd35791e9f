#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "lockstep/base/hash.hpp"
#include "lockstep/device/device.hpp"

#include "device/planning/norm_fusion.hpp"

namespace lockstep::device {

/// The bytes of one lane's operands, for a kernel that gives each lane a result of its own. For the
/// weight gradient that is the lane's fp32 part, before the lane tree.
struct LaneBytes {
  std::size_t first = 0;
  std::size_t second = 0;
  std::size_t result = 0;
  /// Whether the second operand is the weight, which all lanes share.
  bool shares_second = true;

  static LaneBytes of(const ConvProblem& problem);
  ConvOperands from_lane(const ConvOperands& operands, Index lane) const;
};

enum class Probe {
  /// Shows a term that is wrong or missing.
  random,
  /// Each term has an opposite in another channel, or for the weight gradient in another sample.
  /// The true sum is zero, so the result is pure rounding error, which depends on the order of the
  /// additions and is not lost when it is rounded to 16 bits.
  cancelling,
  /// Each term has an opposite in another tap of the window. A depthwise convolution has no other
  /// channel, and a tensor core adds a few channels without rounding between them.
  cancelling_taps,
  /// Small integers, whose sums are exact in any order and type. So two right kernels agree on
  /// them, however they add.
  integers,
};

/// Finds out whether two kernels for one problem give the same bits in every lane. They write
/// results as LaneBytes describes. Inputs are made and results compared on the device.
class Equivalence {
 public:
  /// With `lanes_added`, a weight gradient has one result for all lanes instead.
  Equivalence(Device& device, const ConvProblem& problem, bool lanes_added = false);

  /// Whether the kernels agree on every probe that shows the order of a sum. An element that either
  /// leaves unwritten counts as a difference. `digest` takes in the reference's results.
  bool holds(const ConvKernel& reference, const ConvKernel& candidate, Hasher* digest = nullptr);
  bool holds_on(Probe probe, const ConvKernel& reference, const ConvKernel& candidate);

  void make_inputs(Probe probe);
  /// The last probe's inputs, and room for `kernel` to run. Valid until the next call.
  ConvOperands operands_for(const ConvKernel& kernel);

 private:
  /// Something that the kernels write: the result, and then what their norms' passes do.
  struct Output {
    std::size_t bytes;
    Memory expected;
    Memory actual;
  };

  ConvOperands operands_into(Memory Output::* side, const ConvKernel& kernel);

  Device& device_;
  ConvProblem problem_;
  std::size_t first_bytes_;
  std::size_t second_bytes_;
  std::size_t workspace_bytes_ = 0;
  Memory first_;
  Memory second_;
  std::optional<NormProbe> norms_;
  std::vector<Output> outputs_;
  Memory differs_;
  Memory workspace_;
};

}  // namespace lockstep::device
