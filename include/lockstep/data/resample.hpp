#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "lockstep/base/shape.hpp"
#include "lockstep/io/image.hpp"

namespace lockstep::data {

struct ImageSize {
  Index height = 0;
  Index width = 0;
};

struct Rectangle {
  Range rows;
  Range columns;
};

enum class Interpolation { bilinear, bicubic };

/// Scales `source` to `size`, and keeps `window` of the result.
struct Resampling {
  ImageSize size;
  Interpolation interpolation = Interpolation::bicubic;
  /// Pillow's `box`: pixels next to it still count near its edge. By default the whole image.
  std::optional<Rectangle> source;
  /// By default all of `size`. The rest is never computed.
  std::optional<Rectangle> window;
};

/// Antialiased, and equal to Pillow 13's Image.resize bit for bit. `out` is [rows, columns, 3] of
/// the window.
void resample(const io::Image& image, const Resampling& how, std::span<std::uint8_t> out);

}  // namespace lockstep::data
