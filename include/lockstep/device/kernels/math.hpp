#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "lockstep/base/half.hpp"
#include "lockstep/device/kernels/pack.hpp"

/// Transcendental functions for kernels, within a few units in the last place. They use only
/// correctly rounded arithmetic and no branches, so they vectorise, and give the same bits in a
/// vector's body, in its tail and on a GPU. A NaN passes through all of them.
namespace lockstep::device {
namespace detail {

/// ln 2 in two parts. The first is short, so its product with an exponent is exact.
inline constexpr float kLn2High = 0x1.62e4p-1F;  // NOLINT(modernize-use-std-numbers)
inline constexpr float kLn2Low = 0x1.7f7d1cp-20F;

/// e^x = 2^exponent (1 + fraction).
struct Exponential {
  std::int32_t exponent;
  float fraction;
};

LOCKSTEP_HD Exponential split_exponential(float x) {
  // Adding this leaves the nearest integer in the low bits.
  constexpr float kShifter = 0x1.8p23F;
  const float shifted = fmaf(x, std::numbers::log2e_v<float>, kShifter);
  const float n = shifted - kShifter;
  const float r = fmaf(n, -kLn2Low, fmaf(n, -kLn2High, x));
  float series = fmaf(r, 1.0F / 5040, 1.0F / 720);
  series = fmaf(r, series, 1.0F / 120);
  series = fmaf(r, series, 1.0F / 24);
  series = fmaf(r, series, 1.0F / 6);
  series = fmaf(r, series, 0.5F);
  return {static_cast<std::int32_t>(bit_cast<std::uint32_t>(shifted) -
                                    bit_cast<std::uint32_t>(kShifter)),
          fmaf(r * r, series, r)};
}

LOCKSTEP_HD float power_of_two(std::int32_t exponent) {
  return bit_cast<float>((static_cast<std::uint32_t>(exponent) + 127U) << 23U);
}

}  // namespace detail

LOCKSTEP_HD float clamp(float x, float low, float high) {
  const float raised = x < low ? low : x;
  return raised > high ? high : raised;
}

LOCKSTEP_HD float exp(float x) {
  const auto parts = detail::split_exponential(clamp(x, -104, 89));
  // In two factors, so that the result can be subnormal or infinite.
  const std::int32_t half = parts.exponent >> 1;
  return (1 + parts.fraction) * detail::power_of_two(half) *
         detail::power_of_two(parts.exponent - half);
}

/// e^(x - top) for a softmax, where x is at most `top`. It stops at e^-60, which no sum with 1 can
/// notice, since products of smaller numbers soon turn subnormal, and those are slow on a CPU.
template <int W>
LOCKSTEP_HD Pack<W> exp_below(const Pack<W>& x, float top) {
  Pack<W> result;
  LOCKSTEP_SIMD
  for (int k = 0; k < W; ++k) {
    const auto parts = detail::split_exponential(clamp(x[k] - top, -60, 60));
    result[k] = (1 + parts.fraction) * detail::power_of_two(parts.exponent);
  }
  return result;
}

LOCKSTEP_HD float log(float x) {
  constexpr std::uint32_t kRootOfHalf = 0x3f3504f3U;
  const bool subnormal = x < 0x1p-126F;
  const std::uint32_t bits = bit_cast<std::uint32_t>(subnormal ? x * 0x1p23F : x) - kRootOfHalf;
  const float exponent =
      static_cast<float>(static_cast<std::int32_t>(bits) >> 23) - (subnormal ? 23.0F : 0.0F);
  // log(1 + f) = 2 atanh(s), and 2s = f - sf.
  const float f = bit_cast<float>((bits & 0x7fffffU) + kRootOfHalf) - 1;
  const float s = f / (2 + f);
  const float z = s * s;
  const float rest = z * fmaf(z, fmaf(z, fmaf(z, 2.0F / 9, 2.0F / 7), 2.0F / 5), 2.0F / 3);
  const float result =
      fmaf(exponent, detail::kLn2High, fmaf(exponent, detail::kLn2Low, fmaf(s, rest - f, f)));
  const float not_positive = x == 0 ? -INFINITY : NAN;
  const float positive = x < INFINITY ? result : x;
  return x > 0 ? positive : not_positive;
}

LOCKSTEP_HD float log1p(float x) {
  const float sum = 1 + x;
  const float lost = (x - (sum - 1)) / sum;
  return log(sum) + (fabsf(lost) < 1 ? lost : 0.0F);
}

LOCKSTEP_HD float sigmoid(float x) {
  return 1 / (1 + exp(-x));
}

/// log(1 + e^x).
LOCKSTEP_HD float softplus(float x) {
  return (x > 0 ? x : 0.0F) + log1p(exp(-fabsf(x)));
}

LOCKSTEP_HD float tanh(float x) {
  const auto parts = detail::split_exponential(2 * clamp(fabsf(x), 0, 10));
  const float power = detail::power_of_two(parts.exponent);
  const float less_one = fmaf(power, parts.fraction, power - 1);
  return copysignf(less_one / (less_one + 2), x);
}

}  // namespace lockstep::device
