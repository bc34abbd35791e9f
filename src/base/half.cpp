#include "lockstep/base/half.hpp"

#include <cmath>

namespace lockstep {
namespace {

constexpr std::uint32_t kRebias = (127U - 15U) << 23U;
constexpr float kSmallestNormal = 0x1p-14F;
constexpr float kFirstOverflow = 65520.0F;

}  // namespace

float float16_to_float(std::uint16_t bits) {
  const std::uint32_t magnitude = bits & 0x7fffU;
  float value = static_cast<float>(magnitude) * 0x1p-24F;
  if (magnitude >= 0x7c00U) {
    value = bit_cast<float>(0x7f800000U | (magnitude << 13U));
  } else if (magnitude >= 0x0400U) {
    value = bit_cast<float>((magnitude << 13U) + kRebias);
  }
  return (bits & 0x8000U) != 0 ? -value : value;
}

std::uint16_t float_to_float16(float value) {
  if (std::isnan(value)) return 0x7fffU;
  const float magnitude = std::fabs(value);
  std::uint32_t result = 0x7c00U;
  if (magnitude < kSmallestNormal) {
    result = static_cast<std::uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  } else if (magnitude < kFirstOverflow) {
    const std::uint32_t bits = bit_cast<std::uint32_t>(magnitude) - kRebias;
    result = (bits + 0xfffU + ((bits >> 13U) & 1U)) >> 13U;
  }
  return static_cast<std::uint16_t>(result | (std::signbit(value) ? 0x8000U : 0U));
}

}  // namespace lockstep
