#pragma once

#include <chrono>
#include <functional>
#include <vector>

#include "lockstep/device/device.hpp"

#include "device/planning/algorithm.hpp"
#include "device/planning/choices.hpp"

namespace lockstep::device {

using Stopwatch = std::function<double(Device&, const ConvKernel&, const ConvOperands&)>;

/// The seconds that a kernel takes inside a Program.
double time_kernel(Device& device, const ConvKernel& kernel, const ConvOperands& operands);

/// The ways to compute one problem.
struct Candidates {
  ConvProblem problem;
  /// Calls for one lane at a time, which define the bits.
  SharedKernel lane_by_lane;
  /// Ours, which must give those bits. With any of them, a weight gradient's lanes are added.
  std::vector<SharedKernel> own;
  /// Those that may give them. Listing them can take long.
  std::function<std::vector<Algorithm>()> others;
};

/// Finds the fastest candidate that proves to give the right bits.
class KernelSearch {
 public:
  /// Unless `timed`, it takes the first candidate that proves right.
  KernelSearch(Device& device, Stopwatch stopwatch, bool timed)
      : device_(device), stopwatch_(std::move(stopwatch)), timed_(timed) {}

  SharedKernel fastest(const Candidates& candidates);

  /// A choice that is here when its problem comes up takes the place of the search, if it still
  /// gives the right bits.
  Choices& choices() { return choices_; }
  const Choices& choices() const { return choices_; }

 private:
  class Trial;

  SharedKernel choose(Trial& trial, const Candidates& candidates);
  SharedKernel search(Trial& trial, const Candidates& candidates);

  Device& device_;
  Stopwatch stopwatch_;
  bool timed_;
  std::chrono::steady_clock::duration spent_{};
  Choices choices_;
};

}  // namespace lockstep::device
