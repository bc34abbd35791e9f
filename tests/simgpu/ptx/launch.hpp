#pragma once

#include <vector_types.h>

#include "simgpu/core/footprint.hpp"
#include "simgpu/ptx/program.hpp"

namespace simgpu::ptx {

struct Launch {
  const Program* program;
  std::string kernel;
  dim3 grid;
  dim3 block;
  std::size_t dynamic_shared;
  /// A programmatic dependent launch, which may begin before the kernel ahead of it has ended.
  bool dependent;
  std::vector<std::byte> parameters;
};

/// Runs the blocks, and the warps of each, one at a time and in a random order.
void run(const Launch& launch, Footprint& footprint);

}  // namespace simgpu::ptx
