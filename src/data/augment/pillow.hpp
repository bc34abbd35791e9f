#pragma once

#include <array>
#include <cstdint>

#include "lockstep/io/image.hpp"

/// The operations of Pillow that augmentation policies are defined by, equal to them bit for bit.
namespace lockstep::data::pillow {

// ImageOps.
void invert(io::Image& image);
/// Inverts the values from `threshold` up.
void solarize(io::Image& image, double threshold);
/// Adds `amount` to the values below 128, as timm's solarize_add.
void lift_shadows(io::Image& image, int amount);
/// Keeps the top `bits` of each value.
void posterize(io::Image& image, int bits);
void equalize(io::Image& image);
void autocontrast(io::Image& image);

// ImageEnhance. A factor of 1 changes nothing.
void scale_brightness(io::Image& image, double factor);
void scale_contrast(io::Image& image, double factor);
void scale_saturation(io::Image& image, double factor);
void scale_sharpness(io::Image& image, double factor);

/// By a share of the circle, through 8-bit HSV, as torchvision's adjust_hue.
void turn_hue(io::Image& image, double share);

enum class Filter { nearest, bilinear, bicubic };

/// The output at (x, y) is the input at (m[0] x + m[1] y + m[2], m[3] x + m[4] y + m[5]).
using Affine = std::array<double, 6>;

/// `linear`, whose offsets are ignored, moved so that the centre of `image` stays in place.
Affine about_centre(Affine linear, const io::Image& image);

using Fill = std::array<std::uint8_t, io::kChannels>;

/// Image.transform. What lies outside the input is `fill`.
void transform(io::Image& image, const Affine& map, Filter filter, Fill fill);
/// Anticlockwise, keeping the size.
void rotate(io::Image& image, double degrees, Filter filter, Fill fill);

}  // namespace lockstep::data::pillow
