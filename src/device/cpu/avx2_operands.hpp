#pragma once

#include <algorithm>
#include <utility>

#include <immintrin.h>

#include "device/cpu/matrix_product.hpp"

// How a product's factors reach the kernels: a block of the right one is copied into panels of 16
// columns, and the left one is taken a group of rows at a time.
namespace lockstep::device::cpu::avx2 {

/// Also the floats in a line of the cache.
inline constexpr Index kPanelColumns = 16;
inline constexpr Index kBlockColumns = 256;
/// The spare rows spread neighbouring panels over the cache's sets.
inline constexpr Index kPanelSize = (kTermsInBlock + 16) * kPanelColumns;
inline constexpr Index kGroupRows = 48;
inline constexpr Index kGroupStride = padded_stride(kTermsInBlock);

/// A rectangle of a factor, as it lies in memory.
struct Region {
  const float* corner = nullptr;
  Index stride = 0;
  Index height = 0;
  Index width = 0;

  static Region of(const Factor& factor, Index matrix, Range rows, Range columns) {
    if (factor.transposed) std::swap(rows, columns);
    return {factor.values + matrix * factor.step + rows.begin * factor.stride + columns.begin,
            factor.stride, rows.size(), columns.size()};
  }
  const float* at(Index y, Index x) const { return corner + y * stride + x; }
};

/// Turns four columns of eight rows into four rows of eight columns.
[[gnu::always_inline]] inline void transpose_pack(const float* source, Index source_stride,
                                                  float* target, Index stride) {
  const auto pair = [&](int row) {
    return _mm256_loadu2_m128(source + (row + 4) * source_stride, source + row * source_stride);
  };
  const __m256 low_ab = _mm256_unpacklo_ps(pair(0), pair(1));
  const __m256 high_ab = _mm256_unpackhi_ps(pair(0), pair(1));
  const __m256 low_cd = _mm256_unpacklo_ps(pair(2), pair(3));
  const __m256 high_cd = _mm256_unpackhi_ps(pair(2), pair(3));
  _mm256_storeu_ps(target, _mm256_shuffle_ps(low_ab, low_cd, 0x44));
  _mm256_storeu_ps(target + stride, _mm256_shuffle_ps(low_ab, low_cd, 0xee));
  _mm256_storeu_ps(target + 2 * stride, _mm256_shuffle_ps(high_ab, high_cd, 0x44));
  _mm256_storeu_ps(target + 3 * stride, _mm256_shuffle_ps(high_ab, high_cd, 0xee));
}

template <Index Stride>
void copy_transposed(const Region source, float* target) {
  const Index whole_height = source.height / 8 * 8;
  const Index whole_width = source.width / 4 * 4;
  for (Index y = 0; y < whole_height; y += 8) {
    for (Index x = 0; x < whole_width; x += 4) {
      transpose_pack(source.at(y, x), source.stride, target + x * Stride + y, Stride);
    }
  }
  for (Index y = whole_width < source.width ? 0 : whole_height; y < source.height; ++y) {
    for (Index x = y < whole_height ? whole_width : 0; x < source.width; ++x) {
      target[x * Stride + y] = *source.at(y, x);
    }
  }
}

inline void copy_group(const Region source, bool transposed, float* group) {
  if (transposed) return copy_transposed<kGroupStride>(source, group);
  for (Index y = 0; y < source.height; ++y) {
    std::copy_n(source.at(y, 0), source.width, group + y * kGroupStride);
  }
}

inline void copy_panels(const Region source, bool transposed, float* panels) {
  if (transposed) {
    for (Index y = 0; y < source.height; y += kPanelColumns, panels += kPanelSize) {
      copy_transposed<kPanelColumns>({source.at(y, 0), source.stride, kPanelColumns, source.width},
                                     panels);
    }
    return;
  }
  for (Index y = 0; y < source.height; ++y) {
    float* target = panels + y * kPanelColumns;
    for (Index x = 0; x < source.width; x += kPanelColumns, target += kPanelSize) {
      _mm256_storeu_ps(target, _mm256_loadu_ps(source.at(y, x)));
      _mm256_storeu_ps(target + 8, _mm256_loadu_ps(source.at(y, x + 8)));
    }
  }
}

/// Brings a region into the cache in equal steps.
class Prefetcher {
 public:
  Prefetcher(const Region& region, Index steps)
      : rest_(region),
        lines_a_step_(ceil_div(region.height * ceil_div(region.width, kPanelColumns), steps)) {}

  void step() {
    for (Index line = 0; line < lines_a_step_ && rest_.height > 0; ++line) {
      _mm_prefetch(rest_.corner + x_, _MM_HINT_T1);
      x_ += kPanelColumns;
      if (x_ < rest_.width) continue;
      x_ = 0;
      if (--rest_.height > 0) rest_.corner += rest_.stride;
    }
  }

 private:
  Region rest_;
  Index lines_a_step_;
  Index x_ = 0;
};

/// A group of rows, to be multiplied by the panels of a block.
struct Group {
  /// As it lies in the left factor.
  Region rows;
  bool rows_transposed;
  const float* panels;
  Index columns;
  float* result;
  Index stride;
  bool result_transposed;
  bool accumulates;
  /// What is needed next, to be fetched meanwhile.
  Region next_rows;
  Region next_panels;

  Index height() const { return rows_transposed ? rows.width : rows.height; }
  Index terms() const { return rows_transposed ? rows.height : rows.width; }
};

/// In floats, for either kernel.
inline constexpr Index kGroupScratch = 4 * kGroupRows * kGroupStride;
/// The sparse kernel takes a multiple of this many columns.
inline constexpr Index kSparseColumns = 4 * kPanelColumns;

/// The result must not be transposed.
void multiply_dense(const Group& group, float* scratch);
/// Skips the zeros in the rows. For finite panels, the sums are those of multiply_dense.
void multiply_sparse(const Group& group, float* scratch);

}  // namespace lockstep::device::cpu::avx2
