#pragma once

#include <cmath>
#include <type_traits>
#include <utility>

#include "simgpu/ptx/warp.hpp"

/// Turns a lambda on one lane's values into a handler. `bool` stands for a predicate.
namespace simgpu::ptx {

using u32 = std::uint32_t;
using s32 = std::int32_t;
using u64 = std::uint64_t;
using s64 = std::int64_t;

namespace detail {

template <class T>
struct Reader {
  const T* values;
  Reader(Warp& warp, Slot slot) : values(warp.at<T>(slot)) {}
  T operator[](u32 lane) const { return values[lane]; }
};

template <>
struct Reader<bool> {
  Mask mask;
  Reader(Warp& warp, Slot slot) : mask(warp.predicate(slot)) {}
  bool operator[](u32 lane) const { return (mask >> lane & 1U) != 0; }
};

/// The GPU has one NaN for results in fp32.
template <class T>
auto stored(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::isnan(value) ? u32{0x7fffffff} : std::bit_cast<u32>(value);
  } else {
    return std::bit_cast<std::conditional_t<sizeof(T) == 8, u64, u32>>(value);
  }
}

/// Idle lanes are computed too, so that the loops vectorise. Functions must not trap on garbage.
template <class Function, class... Readers>
[[gnu::always_inline]] inline void compute(Warp& warp, Slot target, Mask lanes,
                                           Readers... sources) {
  if constexpr (std::is_same_v<decltype(Function{}(sources[0]...)), bool>) {
    Mask mask = 0;
    for (u32 i = 0; i < kLanes; ++i) mask |= Mask{Function{}(sources[i]...)} << i;
    warp.predicate(target) = (warp.predicate(target) & ~lanes) | (mask & lanes);
  } else {
    using Bits = decltype(stored(Function{}(sources[0]...)));
    Bits results[kLanes];
    for (u32 i = 0; i < kLanes; ++i) results[i] = stored(Function{}(sources[i]...));
    Bits* out = warp.at<Bits>(target);
    if (lanes == kAllLanes) {
      for (u32 i = 0; i < kLanes; ++i) out[i] = results[i];
    } else {
      for_lanes(lanes, [&](int i) { out[i] = results[i]; });
    }
  }
}

template <class Function, class Result, class... Sources, std::size_t... I>
Handler handler_for(Result (Function::*)(Sources...) const, std::index_sequence<I...>) {
  return [](Warp& warp, const Instruction& instruction, Mask lanes) {
    const Slot* slots = instruction.slots.data();
    compute<Function>(warp, slots[0], lanes, Reader<Sources>(warp, slots[I + 1])...);
  };
}

template <class Function, class Result, class... Sources>
Handler handler_for(Result (Function::*call)(Sources...) const) {
  return handler_for(call, std::index_sequence_for<Sources...>{});
}

}  // namespace detail

template <class Function>
Handler lanewise(Function) {
  return detail::handler_for(&Function::operator());
}

}  // namespace simgpu::ptx
