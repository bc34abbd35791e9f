#if defined(__AVX2__) && defined(__FMA__)

#include <array>

#include "device/cpu/avx2_operands.hpp"

namespace lockstep::device::cpu::avx2 {
namespace {

constexpr int kTileRows = 6;
constexpr Index kTermsAhead = 12;

/// Some rows meet a panel in registers.
template <int Rows>
void multiply_tile(const float* rows, const float* panel, Index terms, float* tile, Index stride,
                   bool accumulates) {
  __m256 sums[Rows][2];
#pragma GCC unroll 6
  for (int row = 0; row < Rows; ++row) {
    sums[row][0] = sums[row][1] = _mm256_setzero_ps();
    __builtin_prefetch(tile + row * stride);
  }
#pragma GCC unroll 4
  for (Index term = 0; term < terms; ++term) {
    const __m256 low = _mm256_loadu_ps(panel + term * kPanelColumns);
    const __m256 high = _mm256_loadu_ps(panel + term * kPanelColumns + 8);
    __builtin_prefetch(panel + (term + kTermsAhead) * kPanelColumns);
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      const __m256 factor = _mm256_set1_ps(rows[row * kGroupStride + term]);
      sums[row][0] = _mm256_fmadd_ps(factor, low, sums[row][0]);
      sums[row][1] = _mm256_fmadd_ps(factor, high, sums[row][1]);
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < 2 * Rows; ++i) {
    float* target = tile + i / 2 * stride + i % 2 * 8;
    const __m256 sum = sums[i / 2][i % 2];
    _mm256_storeu_ps(target, accumulates ? _mm256_loadu_ps(target) + sum : sum);
  }
}

constexpr std::array kTileKernels{multiply_tile<1>, multiply_tile<2>, multiply_tile<3>,
                                  multiply_tile<4>, multiply_tile<5>, multiply_tile<6>};

}  // namespace

void multiply_dense(const Group& group, float* scratch) {
  copy_group(group.rows, group.rows_transposed, scratch);
  const Index height = group.height();
  const Index panels = group.columns / kPanelColumns;
  const Index tiles = ceil_div(height, kTileRows) * panels;
  Prefetcher next_rows(group.next_rows, tiles);
  Prefetcher next_panels(group.next_panels, tiles);
  for (Index row = 0; row < height; row += kTileRows) {
    const auto kernel = kTileKernels[std::min<Index>(kTileRows, height - row) - 1];
    for (Index panel = 0; panel < panels; ++panel) {
      next_rows.step();
      next_panels.step();
      kernel(scratch + row * kGroupStride, group.panels + panel * kPanelSize, group.terms(),
             group.result + row * group.stride + panel * kPanelColumns, group.stride,
             group.accumulates);
    }
  }
}

}  // namespace lockstep::device::cpu::avx2

#endif
