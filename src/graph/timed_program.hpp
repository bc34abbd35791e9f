#pragma once

#include <memory>
#include <vector>

#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/plan.hpp"

namespace lockstep::graph {

/// A plan's launches, each between two readings of the device's clock. Streams overlap as ever.
class TimedProgram {
 public:
  TimedProgram(device::Device& device, std::vector<device::Launch> launches);

  /// `lowered` are the launches that it was made from.
  std::vector<TimedLaunch> run(const std::vector<LoweredLaunch>& lowered);

 private:
  device::Device* device_;
  device::Memory stamps_;
  std::unique_ptr<device::Program> program_;
};

}  // namespace lockstep::graph
