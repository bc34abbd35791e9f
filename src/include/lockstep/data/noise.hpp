#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

#include "lockstep/base/random.hpp"

namespace lockstep::data {

/// For timing a model without data.
inline void fill_with_noise(std::span<std::uint8_t> pixels, Random& random) {
  for (std::size_t at = 0; at < pixels.size(); at += sizeof(std::uint64_t)) {
    const std::uint64_t bits = random.bits();
    std::memcpy(&pixels[at], &bits, std::min(sizeof(bits), pixels.size() - at));
  }
}

}  // namespace lockstep::data
