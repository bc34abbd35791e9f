#pragma once

#include <type_traits>

#include "lockstep/base/half.hpp"
#include "lockstep/base/shape.hpp"

namespace lockstep::device::cuda {

/// The kernel that `instance(T, integral_constant)` names for a 16-bit type and one of
/// kTileChannels.
template <class Instance>
const void* kernel_for(DType dtype, int channels, const Instance& instance) {
  const auto of_type = [&](auto type) -> const void* {
    if (channels == 128) return instance(type, std::integral_constant<int, 128>());
    if (channels == 64) return instance(type, std::integral_constant<int, 64>());
    return instance(type, std::integral_constant<int, 32>());
  };
  return dtype == DType::bf16 ? of_type(BFloat16{}) : of_type(Float16{});
}

}  // namespace lockstep::device::cuda
