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
#define LOCKSTEP_SIMD _Pragma("unroll")
#else
#define LOCKSTEP_UNROLL
#define LOCKSTEP_UNROLL_4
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

/// What storing `pack` as T and loading it again would give.
template <class T, int W>
LOCKSTEP_HD Pack<W> rounded(const Pack<W>& pack) {
  // GCC would make the loop a copy in halves, and loading that whole stalls.
  if constexpr (std::is_same_v<T, float>) {
    return pack;
  } else {
    return generate<W>([&](int i) { return round_to<T>(pack[i]); });
  }
}

namespace detail {

template <class T, int W>
struct alignas(sizeof(T) * W < 16 ? sizeof(T) * W : 16) Stored : Array<T, W> {};

}  // namespace detail

template <int W, class T>
LOCKSTEP_HD Pack<W> load(const T* address) {
#ifdef __CUDA_ARCH__
  const auto stored = *reinterpret_cast<const detail::Stored<T, W>*>(address);
#else
  if constexpr (std::is_same_v<Array<T, W>, Pack<kWide> >) {
    return {*reinterpret_cast<const Pack<kWide>::Register*>(address)};
  }
  const T* stored = address;
#endif
  return generate<W>([&](int i) { return to_float(stored[i]); });
}

template <int W, class T>
LOCKSTEP_HD void store(T* address, const Pack<W>& pack) {
#ifdef __CUDA_ARCH__
  detail::Stored<T, W> stored;
#else
  if constexpr (std::is_same_v<Array<T, W>, Pack<kWide> >) {
    *reinterpret_cast<Pack<kWide>::Register*>(address) = pack.items;
    return;
  }
  T* stored = address;
#endif
  LOCKSTEP_SIMD
  for (int i = 0; i < W; ++i) stored[i] = from_float<T>(pack[i]);
#ifdef __CUDA_ARCH__
  *reinterpret_cast<detail::Stored<T, W>*>(address) = stored;
#endif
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
