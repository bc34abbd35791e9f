#pragma once

#include <cstdint>

namespace lockstep::data {

/// One sample's draws for the augmentation that the device applies; all zero changes nothing.
///
/// With x' = flip ? width - 1 - x : x, output pixel (y, x) is input pixel (y + shift_y,
/// x' + shift_x), or black where that lies outside. The erased rectangle is in output coordinates.
struct DeviceAugmentation {
  std::int32_t flip = 0;
  std::int32_t shift_y = 0;
  std::int32_t shift_x = 0;
  std::int32_t erase_top = 0;
  std::int32_t erase_left = 0;
  std::int32_t erase_height = 0;
  std::int32_t erase_width = 0;
  std::int32_t unused = 0;
};

/// A DeviceAugmentation as a row of the i32 field "augmentations".
inline constexpr int kAugmentationLength = sizeof(DeviceAugmentation) / sizeof(std::int32_t);

}  // namespace lockstep::data
