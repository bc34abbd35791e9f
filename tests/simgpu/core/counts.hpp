#pragma once

#include <string>

#include "simgpu/core/footprint.hpp"

/// The table that SIMGPU_COUNTS asks for, with a line for each kernel or library call that has run.
namespace simgpu {

bool counting();
/// The name of the plan's launch that this thread queues work for now, or nothing.
std::string& launch_name();
/// `replay` is 0 outside a graph. The footprint is closed.
void write_counts(std::uint64_t replay, const std::string& launch, const std::string& kernel,
                  const Footprint& footprint);

}  // namespace simgpu
