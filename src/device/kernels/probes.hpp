#pragma once

#include <cstddef>
#include <cstdint>

#include "lockstep/base/shape.hpp"
#include "lockstep/device/queue.hpp"

namespace lockstep::device {

/// One dimension of a dense array: the position of element i on it is i / stride % size.
struct Axis {
  Index size = 1;
  Index stride = 1;
};

/// Pseudo-random values of both signs, with full mantissas and ten different exponents.
struct ProbePattern {
  std::uint64_t seed = 0;
  /// Every magnitude is below 2 to this power.
  int top_exponent = 0;
  /// The second half of this axis is the first half backwards.
  Axis mirrored;
  /// Whether the mirrored half has the opposite sign, around a middle of zero.
  bool negated = false;
  /// Values do not change along this axis.
  Axis constant;
  /// If positive, the values are 1 and -1 with this probability together, and otherwise 0.
  float density = 0;
};

void fill_probe(const Queue& queue, const ProbePattern& pattern, DType dtype, void* target,
                std::size_t bytes);

/// Sets `*flag` to 1 if the two arrays of 16- or 32-bit values differ, and else leaves it.
void flag_difference(const Queue& queue, const void* one, const void* other, std::size_t bytes,
                     std::byte* flag);

/// As flag_difference, for numbers: 0 equals -0, and NaN equals nothing.
void flag_unequal(const Queue& queue, DType dtype, const void* one, const void* other,
                  std::size_t bytes, std::byte* flag);

}  // namespace lockstep::device
