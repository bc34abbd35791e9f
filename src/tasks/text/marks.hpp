#pragma once

#include <cstdint>

// The bits of a pixel in the input "marks", which holds three of DBNet's four target maps.

namespace lockstep::tasks::text {

/// The shrink map: in the core of a word.
inline constexpr std::uint8_t kText = 1;
/// The mask of the shrink map.
inline constexpr std::uint8_t kCaredFor = 2;
/// The mask of the threshold map.
inline constexpr std::uint8_t kNearText = 4;

}  // namespace lockstep::tasks::text
