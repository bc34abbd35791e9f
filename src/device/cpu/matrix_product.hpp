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
  /// From one matrix of a series to the next.
  Index step = 0;
};

struct Product {
  float* values = nullptr;
  Index stride = 0;
  Index rows = 0;
  Index columns = 0;
  /// Whether it is added to what is there.
  bool accumulates = false;
  /// The products in a series, `step` floats apart.
  Index count = 1;
  Index step = 0;
};

/// The most rows or columns of a product whose left factor is transposed.
inline constexpr Index kLargestSide = 512;
/// The terms that are taken at once.
inline constexpr Index kTermsInBlock = 256;
/// In floats, for a large product.
inline constexpr Index kProductScratch = 2 * kTermsInBlock * padded_stride(kLargestSide);

/// Smaller products stay in the cache, so their factors are not copied.
constexpr bool is_large_product(Index rows, Index columns, Index terms) {
  return rows * columns * terms >= Index{1} << 22;
}

/// The floats of scratch that suffice for products up to this size.
constexpr Index product_scratch(Index rows, Index columns, Index terms) {
  return is_large_product(rows, columns, terms) ? kProductScratch : 0;
}

/// Matrix products, on the calling thread alone. `terms` are summed for each element, in an order
/// that depends on the sizes and the instruction set alone.
void multiply(const Factor& left, const Factor& right, Index terms, const Product& product,
              float* scratch);

/// As `multiply`, by our own kernel. False, with nothing done, for a product or a processor on
/// which oneDNN is faster.
bool multiply_with_avx2(const Factor& left, const Factor& right, Index terms,
                        const Product& product, float* scratch);

}  // namespace lockstep::device::cpu
