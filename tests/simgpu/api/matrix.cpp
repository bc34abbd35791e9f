#include "simgpu/api/matrix.hpp"

#include <algorithm>
#include <cstring>

#include "simgpu/core/gpu.hpp"
#include "simgpu/core/half.hpp"
#include "simgpu/core/memory.hpp"
#include "simgpu/core/report.hpp"

namespace simgpu {
namespace {

constexpr Index kRows = 8;
constexpr Index kColumns = 8;

/// `panel` holds kColumns columns of B.
void multiply_tile(const Matrix& a, Index row, const float* panel, Index piece,
                   __m256 (&totals)[kRows]) {
  const float* rows[kRows];
  for (Index i = 0; i < kRows; ++i) {
    rows[i] = a[std::min(row + i, a.rows - 1)];
    totals[i] = _mm256_setzero_ps();
  }
  for (Index begin = 0; begin < a.columns; begin += piece) {
    __m256 sums[kRows] = {};
    for (Index k = begin; k < std::min(begin + piece, a.columns); ++k) {
      const __m256 b = _mm256_loadu_ps(panel + k * kColumns);
#pragma GCC unroll 8
      for (Index i = 0; i < kRows; ++i)
        sums[i] = _mm256_fmadd_ps(_mm256_set1_ps(rows[i][k]), b, sums[i]);
    }
#pragma GCC unroll 8
    for (Index i = 0; i < kRows; ++i) totals[i] += sums[i];
  }
}

void cut_to_tf32(Matrix& matrix) {
  for (float& value : matrix.values)
    value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & ~0x1fffU);
}

}  // namespace

void read_floats(const void* device, Format format, std::span<float> values, Footprint& footprint) {
  const std::byte* bytes = read_device(device, values.size() * size_of(format), footprint);
  const auto* narrow = reinterpret_cast<const std::uint16_t*>(bytes);
  if (format == Format::f32) std::memcpy(values.data(), bytes, values.size_bytes());
  if (format == Format::f16)
    std::transform(narrow, narrow + values.size(), values.begin(), from_f16);
  if (format == Format::bf16)
    std::transform(narrow, narrow + values.size(), values.begin(), from_bf16);
}

void write_floats(void* device, Format format, std::span<const float> values,
                  Footprint& footprint) {
  std::byte* bytes = write_device(device, values.size() * size_of(format), footprint);
  auto* narrow = reinterpret_cast<std::uint16_t*>(bytes);
  if (format == Format::f32) std::memcpy(bytes, values.data(), values.size_bytes());
  if (format == Format::f16) std::ranges::transform(values, narrow, to_f16);
  if (format == Format::bf16) std::ranges::transform(values, narrow, to_bf16);
}

void scribble(void* workspace, std::size_t bytes, Footprint& footprint) {
  if (bytes == 0) return;
  std::byte* data = write_device(workspace, bytes, footprint);
  footprint.workspace_bytes += bytes;
  if (!gpu().dry) std::memset(data, 0xff, bytes);
}

Matrix transposed(const Matrix& matrix) {
  Matrix result(matrix.columns, matrix.rows);
  for (Index first = 0; first < matrix.rows; first += kRows) {
    const Index end = std::min(first + kRows, matrix.rows);
    for (Index column = 0; column < matrix.columns; ++column) {
      for (Index row = first; row < end; ++row) result[column][row] = matrix[row][column];
    }
  }
  return result;
}

Matrix multiply(Matrix a, Matrix b, const SumOrder& order) {
  if (order.tf32) {
    cut_to_tf32(a);
    cut_to_tf32(b);
  }
  Matrix result(a.rows, b.columns);
  Matrix panel(b.rows, kColumns);
  for (Index column = 0; column < b.columns; column += kColumns) {
    const Index width = std::min(kColumns, b.columns - column);
    const __m256i used =
        _mm256_cmpgt_epi32(_mm256_set1_epi32(width), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    for (Index k = 0; k < b.rows; ++k)
      _mm256_storeu_ps(panel[k], _mm256_maskload_ps(b[k] + column, used));
    for (Index row = 0; row < a.rows; row += kRows) {
      __m256 totals[kRows];
      multiply_tile(a, row, panel[0], row < order.tail ? order.piece : (a.columns + 1) / 2, totals);
      for (Index i = 0; i < std::min(kRows, a.rows - row); ++i)
        std::memcpy(result[row + i] + column, &totals[i], 4 * width);
    }
  }
  return result;
}

std::uint64_t scramble(std::initializer_list<Index> numbers) {
  std::uint64_t state = planted("other-heuristics") ? 1 : 0;
  for (const Index number : numbers) {
    state = (state + number + 1) * 0x9e3779b97f4a7c15U;
    state ^= state >> 29U;
  }
  return state;
}

}  // namespace simgpu
