// A vector holds one row of the result, in the order of its two registers: columns 0, 2, 4, 6, 1,
// 3, 5, 7. Factors stay in pairs of 16 bits, as the fragments have them.

#include "simgpu/ptx/tensor_core.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "simgpu/core/half.hpp"

namespace simgpu::ptx {
namespace {

/// The fraction bits of a factor's significand. Those of a product are twice as many.
constexpr int kPoint = 13;
/// Below any other, even with the largest added.
constexpr int kExponentOfZero = -1000;

/// Eight pairs of factors. Each is its signed significand times 2 to (exponent - kPoint).
struct Factors {
  __m256i significands;
  __m256i exponents;
};

/// A and B, by pairs along the depth.
struct Tiles {
  alignas(32) std::int32_t a_significands[4][kLanes];
  alignas(32) std::int32_t a_exponents[4][kLanes];
  __m256i b_even[8];  ///< The significands of each pair's first half, beside zeros.
  __m256i b_odd[8];
  __m256i b_exponents[8];
  bool b_is_zero;
  bool finite;
};

/// Sets bits of `special` for infinities and NaNs.
template <int kFraction>
Factors factors_of(__m256i bits, __m256i& special) {
  constexpr int kTopField = 0x7fff >> kFraction;
  const __m256i one = _mm256_set1_epi16(1);
  const __m256i magnitude = _mm256_and_si256(bits, _mm256_set1_epi16(0x7fff));
  const __m256i field = _mm256_max_epi16(_mm256_srli_epi16(magnitude, kFraction), one);
  special = _mm256_or_si256(special, _mm256_cmpeq_epi16(field, _mm256_set1_epi16(kTopField)));
  // What is left of the field is the hidden bit, which a subnormal lacks.
  const __m256i significand =
      _mm256_sub_epi16(magnitude, _mm256_slli_epi16(_mm256_sub_epi16(field, one), kFraction));
  return {_mm256_sign_epi16(_mm256_slli_epi16(significand, kPoint - kFraction), bits),
          _mm256_blendv_epi8(_mm256_sub_epi16(field, _mm256_set1_epi16(kTopField / 2)),
                             _mm256_set1_epi16(kExponentOfZero),
                             _mm256_cmpeq_epi16(magnitude, _mm256_setzero_si256()))};
}

template <int kFraction>
void take_apart(const Fragments& f, Tiles& tiles) {
  __m256i special = _mm256_setzero_si256();
  for (int i = 0; i < f.depth / 4; ++i) {
    for (int lane = 0; lane < kLanes; lane += 8) {
      const Factors a = factors_of<kFraction>(
          _mm256_loadu_si256(reinterpret_cast<const __m256i*>(f.a[i] + lane)), special);
      std::memcpy(&tiles.a_significands[i][lane], &a.significands, sizeof(__m256i));
      std::memcpy(&tiles.a_exponents[i][lane], &a.exponents, sizeof(__m256i));
    }
  }
  __m256i any = _mm256_setzero_si256();
  for (int pair = 0; pair < f.depth / 2; ++pair) {
    const std::uint32_t* w = f.b[pair / 4] + pair % 4;
    const Factors b = factors_of<kFraction>(
        _mm256_setr_epi32(w[0], w[8], w[16], w[24], w[4], w[12], w[20], w[28]), special);
    tiles.b_even[pair] = _mm256_and_si256(b.significands, _mm256_set1_epi32(0xffff));
    tiles.b_odd[pair] = _mm256_xor_si256(b.significands, tiles.b_even[pair]);
    tiles.b_exponents[pair] = b.exponents;
    any = _mm256_or_si256(any, b.significands);
  }
  tiles.b_is_zero = _mm256_testz_si256(any, any) != 0;
  tiles.finite = _mm256_testz_si256(special, special) != 0;
}

/// Where a register of A has the pair of this row.
int a_register(int row, int pair) {
  return row / 8 + pair / 4 * 2;
}
int a_lane(int row, int pair) {
  return row % 8 * 4 + pair % 4;
}

/// Shifts right, towards zero. Any count is allowed.
__m256i shifted_down(__m256i value, __m256i count) {
  return _mm256_sign_epi32(_mm256_srlv_epi32(_mm256_abs_epi32(value), count), value);
}

/// (first + second) times 2 to `unit`, cut to fp32. The sum may need 33 bits.
__m128 cut_to_fp32(__m128i first, __m128i second, __m128i unit) {
  // Counted in fp32's least subnormal, a whole number with 24 leading bits converts exactly.
  const __m128i field = _mm_add_epi32(unit, _mm_set1_epi32(1023 + 149));
  const __m256d scale = _mm256_castsi256_pd(_mm256_slli_epi64(_mm256_cvtepi32_epi64(field), 52));
  const __m256d whole =
      _mm256_round_pd((_mm256_cvtepi32_pd(first) + _mm256_cvtepi32_pd(second)) * scale,
                      _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
  const __m256d leading = _mm256_castsi256_pd(_mm256_set1_epi64x(-(1LL << 29)));
  return _mm256_cvtpd_ps(_mm256_and_pd(whole, leading) * _mm256_set1_pd(0x1p-149));
}

/// Adds the products of the pairs from `first` on. It is right where all values are finite.
template <int kPairs>
[[gnu::always_inline]] inline __m256 add_products(const TensorCore& core, const Tiles& tiles,
                                                  int row, int first, __m256 so_far) {
  const std::int32_t* a_significands =
      &tiles.a_significands[a_register(row, first)][a_lane(row, 0)];
  const std::int32_t* a_exponents = &tiles.a_exponents[a_register(row, first)][a_lane(row, 0)];
  const auto at = [](int pair) { return a_register(0, pair) * kLanes + a_lane(0, pair); };

  __m256i exponents[kPairs];
  __m256i top = _mm256_set1_epi16(core.least_exponent);
#pragma GCC unroll 8
  for (int i = 0; i < kPairs; ++i) {
    exponents[i] =
        _mm256_add_epi16(_mm256_set1_epi32(a_exponents[at(i)]), tiles.b_exponents[first + i]);
    top = _mm256_max_epi16(top, exponents[i]);
  }
  top = _mm256_srai_epi32(_mm256_max_epi16(top, _mm256_slli_epi32(top, 16)), 16);

  const __m256i one = _mm256_set1_epi32(1);
  const __m256i bits = _mm256_castps_si256(so_far);
  const __m256i magnitude = _mm256_and_si256(bits, _mm256_set1_epi32(0x7fffffff));
  const __m256i field = _mm256_max_epi32(_mm256_srli_epi32(magnitude, 23), one);
  const __m256i significand = _mm256_slli_epi32(
      _mm256_sub_epi32(magnitude, _mm256_slli_epi32(_mm256_sub_epi32(field, one), 23)),
      2 * kPoint - 23);
  const __m256i exponent = _mm256_blendv_epi8(
      _mm256_sub_epi32(field, _mm256_set1_epi32(127)), _mm256_set1_epi32(kExponentOfZero),
      _mm256_cmpeq_epi32(magnitude, _mm256_setzero_si256()));

  const __m256i unit =
      _mm256_sub_epi32(_mm256_max_epi32(top, exponent), _mm256_set1_epi32(core.fraction_bits));
  // A term with this exponent needs no shift.
  const __m256i level = _mm256_add_epi32(unit, _mm256_set1_epi32(2 * kPoint));
  const __m256i levels = _mm256_blend_epi16(level, _mm256_slli_epi32(level, 16), 0xaa);
  __m256i products = _mm256_setzero_si256();
#pragma GCC unroll 8
  for (int i = 0; i < kPairs; ++i) {
    const __m256i a = _mm256_set1_epi32(a_significands[at(i)]);
    const __m256i counts = _mm256_sub_epi16(levels, exponents[i]);
    const __m256i even = shifted_down(_mm256_madd_epi16(a, tiles.b_even[first + i]),
                                      _mm256_and_si256(counts, _mm256_set1_epi32(0xffff)));
    const __m256i odd =
        shifted_down(_mm256_madd_epi16(a, tiles.b_odd[first + i]), _mm256_srli_epi32(counts, 16));
    products = _mm256_add_epi32(products, _mm256_add_epi32(even, odd));
  }
  const __m256i kept =
      _mm256_sign_epi32(_mm256_srlv_epi32(significand, _mm256_sub_epi32(level, exponent)), bits);
  return _mm256_setr_m128(
      cut_to_fp32(_mm256_castsi256_si128(products), _mm256_castsi256_si128(kept),
                  _mm256_castsi256_si128(unit)),
      cut_to_fp32(_mm256_extracti128_si256(products, 1), _mm256_extracti128_si256(kept, 1),
                  _mm256_extracti128_si256(unit, 1)));
}

/// Puts infinities and NaNs where IEEE's rules have them. Finite products cannot overflow a double.
[[gnu::noinline]] __m256 with_special_values(const Fragments& f, int row, int first, int pairs,
                                             __m256 so_far, __m256 result) {
  const auto widen = [&](std::uint32_t pair, int half) -> double {
    const std::uint32_t bits = pair >> 16 * half & 0xffffU;
    return f.bfloat ? from_bf16(bits) : from_f16(bits);
  };
  for (int i = 0; i < 8; ++i) {
    const int column = i % 4 * 2 + i / 4;
    double sum = so_far[i];
    for (int k = 2 * first; k < 2 * (first + pairs) && !std::isnan(sum); ++k) {
      sum += widen(f.a[a_register(row, k / 2)][a_lane(row, k / 2)], k % 2) *
             widen(f.b[k / 8][column * 4 + k / 2 % 4], k % 2);
    }
    if (std::isinf(sum)) result[i] = static_cast<float>(sum);
    if (std::isnan(sum)) result[i] = std::bit_cast<float>(0x7fffffff);
  }
  return result;
}

bool all_finite(__m256 values) {
  const __m256 zeros = values * _mm256_setzero_ps();
  return _mm256_movemask_ps(_mm256_cmp_ps(zeros, zeros, _CMP_UNORD_Q)) == 0;
}

template <int kPairs>
bool products_are_zero(const Tiles& tiles, int row, int first) {
  __m128i any = _mm_setzero_si128();
  for (int pair = first; pair < first + kPairs; pair += 4) {
    any = _mm_or_si128(any, _mm_load_si128(reinterpret_cast<const __m128i*>(
                                &tiles.a_significands[a_register(row, pair)][a_lane(row, 0)])));
  }
  return tiles.b_is_zero || _mm_testz_si128(any, any) != 0;
}

template <int kPairs>
void add_groups(const TensorCore& core, const Tiles& tiles, Fragments& f) {
  for (int first = 0; first < f.depth / 2; first += kPairs) {
    for (int row = 0; row < 16; ++row) {
      float* even = &f.sums[row / 8 * 2][row % 8 * 4];
      float* odd = &f.sums[row / 8 * 2 + 1][row % 8 * 4];
      const __m256 so_far = _mm256_loadu2_m128(odd, even);
      // Thin models fill most of a tile with zeros. Adding them only turns -0 into +0.
      __m256 result = products_are_zero<kPairs>(tiles, row, first)
                          ? so_far + _mm256_setzero_ps()
                          : add_products<kPairs>(core, tiles, row, first, so_far);
      if (!tiles.finite || !all_finite(so_far))
        result = with_special_values(f, row, first, kPairs, so_far, result);
      _mm256_storeu2_m128(odd, even, result);
    }
  }
}

}  // namespace

void multiply_fragments(const TensorCore& core, Fragments& fragments) {
  Tiles tiles;
  (fragments.bfloat ? take_apart<7> : take_apart<10>)(fragments, tiles);
  (std::min(core.group, fragments.depth) == 16 ? add_groups<8> : add_groups<4>)(core, tiles,
                                                                                fragments);
}

}  // namespace simgpu::ptx
