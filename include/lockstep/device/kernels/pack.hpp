#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "lockstep/base/error.hpp"
#include "lockstep/base/half.hpp"
#include "lockstep/base/shape.hpp"

#ifdef __CUDA_ARCH__
#define LOCKSTEP_UNROLL _Pragma("unroll")
#define LOCKSTEP_UNROLL_4 _Pragma("unroll 4")
#define LOCKSTEP_ROLLED _Pragma("unroll 1")
#define LOCKSTEP_SIMD _Pragma("unroll")
#else
#define LOCKSTEP_UNROLL
#define LOCKSTEP_UNROLL_4
#define LOCKSTEP_ROLLED
#define LOCKSTEP_SIMD _Pragma("omp simd")
#endif

namespace lockstep::device {

/// Kernels take this many neighbouring columns at once where the column count allows, else one.
/// That is an AVX register of floats, and the GPU's widest load of 16-bit values.
inline constexpr int kWide = 8;

/// A fixed array that both the host and the GPU can index.
template <class T, int N>
struct Array {
  T items[N];

  LOCKSTEP_HD T& operator[](Index i) { return items[i]; }
  LOCKSTEP_HD const T& operator[](Index i) const { return items[i]; }
};

#ifndef __CUDA_ARCH__
/// Copied as one register. GCC copies a plain array in halves, and loading it whole then stalls.
template <>
struct Array<float, kWide> {
  using Register [[gnu::vector_size(kWide * sizeof(float)), gnu::aligned(16)]] = float;
  Register items;

  LOCKSTEP_HD float& operator[](Index i) { return reinterpret_cast<float*>(&items)[i]; }
  LOCKSTEP_HD const float& operator[](Index i) const {
    return reinterpret_cast<const float*>(&items)[i];
  }
};
#endif

template <int W>
using Pack = Array<float, W>;

/// {element(0), ..., element(W - 1)}.
template <int W, class Element>
LOCKSTEP_HD Pack<W> generate(const Element& element) {
  Pack<W> pack;
  LOCKSTEP_SIMD
  for (int i = 0; i < W; ++i) pack[i] = element(i);
  return pack;
}

template <int W>
LOCKSTEP_HD Pack<W> operator+(const Pack<W>& a, const Pack<W>& b) {
  return generate<W>([&](int i) { return a[i] + b[i]; });
}

template <int W>
LOCKSTEP_HD Pack<W> operator*(const Pack<W>& a, const Pack<W>& b) {
  return generate<W>([&](int i) { return a[i] * b[i]; });
}

template <int W>
LOCKSTEP_HD Pack<W> operator*(const Pack<W>& a, float factor) {
  return generate<W>([&](int i) { return a[i] * factor; });
}

namespace detail {

template <class T, int W>
struct alignas(sizeof(T) * W < 16 ? sizeof(T) * W : 16) Stored : Array<T, W> {};

template <class T, int W>
inline constexpr bool kInPairs = sizeof(T) == 2 && W % 2 == 0;

}  // namespace detail

/// Two 16-bit values in a word, the first in its low half.
template <class T>
LOCKSTEP_HD std::uint32_t pair_of(float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  std::uint32_t pair;
  if constexpr (std::is_same_v<T, BFloat16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
#else
  return from_float<T>(low).bits | std::uint32_t{from_float<T>(high).bits} << 16U;
#endif
}

template <class T>
LOCKSTEP_HD float half_of(std::uint32_t pair, bool high) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return bit_cast<float>(high ? pair & 0xffff0000U : pair << 16U);
  } else {
    return to_float(T{static_cast<std::uint16_t>(high ? pair >> 16U : pair)});
  }
}

/// W values between their load and their first use. A GPU's thread waits at that use, so it fetches
/// all that it can before it unpacks any.
template <class T, int W>
struct Fetched {
#ifdef __CUDA_ARCH__
  std::conditional_t<detail::kInPairs<T, W>, detail::Stored<std::uint32_t, (W + 1) / 2>,
                     detail::Stored<T, W>>
      stored;

  LOCKSTEP_HD static Fetched of(const Pack<W>& pack) {
    Fetched result;
    LOCKSTEP_UNROLL
    for (int i = 0; i < W; ++i) {
      if constexpr (detail::kInPairs<T, W>) {
        if (i % 2 == 0) result.stored[i / 2] = pair_of<T>(pack[i], pack[i | 1]);
      } else {
        result.stored[i] = from_float<T>(pack[i]);
      }
    }
    return result;
  }

  LOCKSTEP_HD Pack<W> unpack() const {
    if constexpr (detail::kInPairs<T, W>) {
      return generate<W>([&](int i) { return half_of<T>(stored[i / 2], i % 2 != 0); });
    } else {
      return generate<W>([&](int i) { return to_float(stored[i]); });
    }
  }
#else
  Pack<W> values;

  LOCKSTEP_HD Pack<W> unpack() const { return values; }
#endif
};

template <int W, class T>
LOCKSTEP_HD Fetched<T, W> fetch(const T* address) {
#ifdef __CUDA_ARCH__
  return *reinterpret_cast<const Fetched<T, W>*>(address);
#else
  if constexpr (std::is_same_v<Array<T, W>, Pack<kWide>>) {
    return {{*reinterpret_cast<const Pack<kWide>::Register*>(address)}};
  }
  return {generate<W>([&](int i) { return to_float(address[i]); })};
#endif
}

template <int W, class T>
LOCKSTEP_HD Pack<W> load(const T* address) {
  return fetch<W>(address).unpack();
}

template <int W, class T>
LOCKSTEP_HD void store(T* address, const Pack<W>& pack) {
#ifdef __CUDA_ARCH__
  *reinterpret_cast<Fetched<T, W>*>(address) = Fetched<T, W>::of(pack);
#else
  if constexpr (std::is_same_v<Array<T, W>, Pack<kWide>>) {
    *reinterpret_cast<Pack<kWide>::Register*>(address) = pack.items;
    return;
  }
  LOCKSTEP_SIMD
  for (int i = 0; i < W; ++i) address[i] = from_float<T>(pack[i]);
#endif
}

/// What storing `pack` as T and loading it again would give.
template <class T, int W>
LOCKSTEP_HD Pack<W> rounded(const Pack<W>& pack) {
  // GCC would make the loop a copy in halves, and loading that whole stalls.
  if constexpr (std::is_same_v<T, float>) {
    return pack;
  } else {
#ifdef __CUDA_ARCH__
    return Fetched<T, W>::of(pack).unpack();
#else
    return generate<W>([&](int i) { return round_to<T>(pack[i]); });
#endif
  }
}

/// Calls `visit` with a value of the type that the activation type `dtype` names.
template <class Visitor>
void with_activation_type(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::f32:
      return visit(float{});
    case DType::bf16:
      return visit(BFloat16{});
    case DType::f16:
      return visit(Float16{});
    default:
      throw Failure("{} is not an activation type", to_string(dtype));
  }
}

}  // namespace lockstep::device
