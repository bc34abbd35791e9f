#pragma once

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define LOCKSTEP_HD __host__ __device__ __forceinline__
#else
#define LOCKSTEP_HD [[gnu::always_inline]] inline
#endif

namespace lockstep {

/// Storage types only: arithmetic is done in float. Conversions round to nearest, ties to even.
struct BFloat16 {
  std::uint16_t bits;
};
struct Float16 {
  std::uint16_t bits;
};

template <class To, class From>
LOCKSTEP_HD To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof(To));
  return to;
}

float float16_to_float(std::uint16_t bits);
std::uint16_t float_to_float16(float value);

LOCKSTEP_HD float to_float(float value) {
  return value;
}

LOCKSTEP_HD float to_float(BFloat16 value) {
  return bit_cast<float>(std::uint32_t{value.bits} << 16U);
}

LOCKSTEP_HD float to_float(Float16 value) {
#ifdef __CUDA_ARCH__
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
  return result;
#else
  return float16_to_float(value.bits);
#endif
}

template <class T>
LOCKSTEP_HD T from_float(float value) {
  return static_cast<T>(value);
}

template <>
LOCKSTEP_HD BFloat16 from_float<BFloat16>(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  BFloat16 result;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  return result;
#else
  const auto bits = bit_cast<std::uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
  const std::uint32_t rounded = (bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U;
  return {static_cast<std::uint16_t>(is_nan ? 0x7fffU : rounded)};
#endif
}

template <>
LOCKSTEP_HD Float16 from_float<Float16>(float value) {
#ifdef __CUDA_ARCH__
  Float16 result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  return result;
#else
  return {float_to_float16(value)};
#endif
}

/// The value that storing `value` as a T and loading it again would give.
template <class T>
LOCKSTEP_HD float round_to(float value) {
  return to_float(from_float<T>(value));
}

}  // namespace lockstep
