#pragma once

#include <cstddef>

namespace simgpu {

/// How mma.sync adds: see ptx/tensor_core.hpp.
struct TensorCore {
  int group;           ///< The products that are added at once.
  int fraction_bits;   ///< What is kept of each, below the largest exponent.
  int least_exponent;  ///< That terms are aligned to.
};

/// The model that SIMGPU_MODEL names. A process uses one GPU of the host's SIMGPU_COUNT.
struct Gpu {
  const char* name;
  int capability;  ///< Ten times the major number plus the minor.
  int multiprocessors;
  std::size_t memory;
  std::size_t most_shared;  ///< For a block that has opted in.
  TensorCore tensor_core;
  std::size_t taken_by_others = 0;
  int driver = 0;
  int count = 1;
  int current = 0;
  /// Launches and library calls are checked but compute nothing, and memory starts as zeros.
  bool dry = false;
};

Gpu& gpu();

}  // namespace simgpu
