#pragma once

#include <cstdint>

#include "simgpu/core/gpu.hpp"
#include "simgpu/ptx/program.hpp"

namespace simgpu::ptx {

/// The registers of one mma.sync of shape m16n8k8 or m16n8k16, each with its 32 lanes.
struct Fragments {
  int depth;  ///< 8 or 16.
  bool bfloat;
  const std::uint32_t* a[4];
  const std::uint32_t* b[2];
  alignas(32) float sums[4][kLanes];  ///< C before, and D after.
};

/// Adds A times B to the sums as a tensor core does. It takes a group of exact products and the
/// sum so far, aligns them to the largest exponent among those that are not zero, cuts each to the
/// core's fraction bits, adds them exactly, and cuts the result to fp32. All cuts are towards zero.
/// A product's exponent is the sum of its factors', and a subnormal has the least normal one.
void multiply_fragments(const TensorCore& core, Fragments& fragments);

}  // namespace simgpu::ptx
