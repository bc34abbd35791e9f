#pragma once

#include "lockstep/base/shape.hpp"

namespace lockstep::device::cpu {

/// For a matrix of our own: rows a power of two apart would crowd a few sets of the cache, and
/// halve the speed.
constexpr Index padded_stride(Index columns) {
  return columns + 16;
}

/// Row by row, `stride` floats apart.
struct Factor {
  const float* values = nullptr;
  Index stride = 0;
  bool transposed = false;
};

struct Product {
  float* values = nullptr;
  Index stride = 0;
  Index rows = 0;
  Index columns = 0;
  /// Whether it is added to what is there.
  bool accumulates = false;
};

/// oneDNN's matrix product, on the calling thread alone. `terms` are summed for each element.
void multiply(const Factor& left, const Factor& right, Index terms, const Product& product);

}  // namespace lockstep::device::cpu
