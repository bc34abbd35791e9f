#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/data/resample.hpp"
#include "lockstep/io/image.hpp"

namespace lockstep::data {

/// As in OpenCV's `resize`, which detectors are trained with: only `area` is antialiased.
enum class Filter { nearest, linear, area, cubic, lanczos };

/// The enumerators' names, in order.
std::vector<std::string> filter_names();
Filter filter_named(const std::string& name);

using Colour = std::array<std::uint8_t, 3>;

/// RGB pixels to draw on, [height, width, 3].
struct Canvas {
  std::span<std::uint8_t> pixels;
  ImageSize size;
};

/// Padding, cropping, flipping and resizing as one step.
struct Warp {
  /// In the image's pixels. It may reach outside the image, or miss it.
  Rectangle source;
  /// In the canvas's pixels, and inside it.
  Rectangle target;
  /// Mirrors left and right within `target`.
  bool flip = false;
  Filter filter = Filter::linear;
  /// For the part of `target` that the image does not cover. If unset, that part stays as it is.
  std::optional<Colour> fill;
};

/// Paints the part of `outer` that is outside `inner`, which must lie in `outer`.
void paint_around(const Canvas& canvas, const Rectangle& outer, const Rectangle& inner,
                  Colour colour);

/// By how much (1, 2, 4 or 8) an image can be shrunk as it is decoded, and still have a pixel for
/// each that `how` draws.
Index useful_reduction(const Warp& how);

/// The part of `how.target` that an image of this size covers, to the nearest pixel. May be empty.
Rectangle covered_by(ImageSize image, const Warp& how);

/// Draws `how.source` of an image onto `how.target`, and returns what the image covers. Only the
/// visible part is read, and no padded copy is made.
Rectangle warp(const io::Image& image, const Warp& how, const Canvas& canvas);

/// As `warp` above, for an image of size `whole` that may have been decoded at a reduced size.
/// `how.source` is in pixels of the full size.
Rectangle warp(const io::Image& image, ImageSize whole, const Warp& how, const Canvas& canvas);

}  // namespace lockstep::data
