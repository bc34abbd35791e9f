#if defined(__AVX2__) && defined(__FMA__)

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "device/cpu/avx2_operands.hpp"

// A ReLU leaves half of a layer's input zero. Each row is cut down to a list of its other terms,
// and meets four panels in registers. That takes a load for every product, so the terms are taken
// in runs whose part of the panels stays in the first cache.
namespace lockstep::device::cpu::avx2 {
namespace {

constexpr Index kTermsInRun = 88;
constexpr Index kRuns = ceil_div(kTermsInBlock, kTermsInRun);
constexpr int kVectors = kSparseColumns / 8;

/// For each mask, the positions of its bits, a byte for each.
constexpr auto kSetBits = [] {
  std::array<std::uint64_t, 256> table{};
  for (unsigned mask = 1; mask < table.size(); ++mask) {
    table[mask] = table[mask & (mask - 1)] << 8U | std::countr_zero(mask);
  }
  return table;
}();

/// The non-zero terms of a group: a list for each row of the first run, then of the second.
struct TermLists {
  float* values;
  std::uint8_t* terms;
  std::array<int, kRuns * kGroupRows + 1> starts;
};
static_assert(kTermsInBlock <= 256, "a term's number is a byte");

/// Writes up to 7 elements beyond the lists.
void list_terms(const Region rows, TermLists& lists) {
  float* const values = lists.values;
  std::uint8_t* const terms = lists.terms;
  int* start = lists.starts.data();
  int size = 0;
  for (Index first = 0; first < rows.width; first += kTermsInRun) {
    const Index end = std::min(rows.width, first + kTermsInRun);
    for (Index y = 0; y < rows.height; ++y) {
      *start++ = size;
      Index term = first;
      for (; term + 8 <= end; term += 8) {
        const __m256 pack = _mm256_loadu_ps(rows.at(y, term));
        const unsigned mask =
            _mm256_movemask_ps(_mm256_cmp_ps(pack, _mm256_setzero_ps(), _CMP_NEQ_UQ));
        const __m256i order = _mm256_cvtepu8_epi32(_mm_loadu_si64(&kSetBits[mask]));
        _mm256_storeu_ps(values + size, _mm256_permutevar8x32_ps(pack, order));
        const std::uint64_t numbers = kSetBits[mask] + term * 0x0101010101010101U;
        std::memcpy(terms + size, &numbers, sizeof(numbers));
        size += std::popcount(mask);
      }
      for (; term < end; ++term) {
        values[size] = *rows.at(y, term);
        terms[size] = term;
        size += values[size] == 0 ? 0 : 1;
      }
    }
  }
  *start = size;
}

void add_listed(const TermLists& lists, Index list, const float* panels, bool continues,
                float* row) {
  __m256 sums[kVectors];
#pragma GCC unroll 8
  for (int i = 0; i < kVectors; ++i) {
    sums[i] = continues ? _mm256_loadu_ps(row + 8 * i) : _mm256_setzero_ps();
  }
  for (Index entry = lists.starts[list]; entry < lists.starts[list + 1]; ++entry) {
    const __m256 factor = _mm256_set1_ps(lists.values[entry]);
    const float* term = panels + lists.terms[entry] * kPanelColumns;
#pragma GCC unroll 8
    for (int i = 0; i < kVectors; ++i) {
      const __m256 pack = _mm256_loadu_ps(term + i / 2 * kPanelSize + i % 2 * 8);
      sums[i] = _mm256_fmadd_ps(factor, pack, sums[i]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kVectors; ++i) _mm256_storeu_ps(row + 8 * i, sums[i]);
}

void write_sums(const Region sums, float* target, Index stride, bool accumulates) {
  for (Index y = 0; y < sums.height; ++y, target += stride) {
    const float* row = sums.at(y, 0);
    if (accumulates) {
#pragma omp simd
      for (Index x = 0; x < sums.width; ++x) target[x] += row[x];
    } else {
      std::copy_n(row, sums.width, target);
    }
  }
}

}  // namespace

void multiply_sparse(const Group& group, float* scratch) {
  constexpr Index kPart = kGroupScratch / 4;
  const Index height = group.height();
  TermLists lists{scratch + kPart, reinterpret_cast<std::uint8_t*>(scratch + 2 * kPart), {}};
  if (group.rows_transposed) {
    copy_group(group.rows, true, scratch);
    list_terms({scratch, kGroupStride, height, group.terms()}, lists);
  } else {
    list_terms(group.rows, lists);
  }

  float* const sums = scratch + 3 * kPart;
  const Index lists_size = ceil_div(group.terms(), kTermsInRun) * height;
  Prefetcher next_rows(group.next_rows, lists_size * group.columns / kSparseColumns);
  Prefetcher next_panels(group.next_panels, lists_size * group.columns / kSparseColumns);
  for (Index x = 0; x < group.columns; x += kSparseColumns) {
    const bool turned = group.result_transposed;
    float* const target = group.result + (turned ? x * group.stride : x);
    const Index down = turned ? kSparseColumns : height;
    const Index across = turned ? height : kSparseColumns;
    Prefetcher result({target, group.stride, down, across}, lists_size);
    for (Index first = 0; first < lists_size; first += height) {
      for (Index y = 0; y < height; ++y) {
        next_rows.step();
        next_panels.step();
        result.step();
        add_listed(lists, first + y, group.panels + x / kPanelColumns * kPanelSize, first > 0,
                   sums + y * kSparseColumns);
      }
    }
    if (turned)
      copy_transposed<kGroupRows>({sums, kSparseColumns, height, kSparseColumns}, scratch);
    write_sums({turned ? scratch : sums, turned ? kGroupRows : kSparseColumns, down, across},
               target, group.stride, group.accumulates);
  }
}

}  // namespace lockstep::device::cpu::avx2

#endif
