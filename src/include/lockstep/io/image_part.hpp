#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>

#include "lockstep/io/image.hpp"

namespace lockstep::io {

/// A rectangle of an image.
struct ImagePart {
  Image held;
  /// The size of the whole image.
  Index height = 0;
  Index width = 0;
  /// Where `held` lies in the whole.
  Index top = 0;
  Index left = 0;
};

struct Wanted {
  Range rows;
  Range columns;
};

/// The pixels that are wanted of an image of this size: some, and all inside it.
using ChoosePart = std::function<Wanted(Index height, Index width)>;

ImagePart all_of(Image image);

/// At least the wanted pixels of what `decode_image` gives, and only those are sure to equal them.
/// Damage beyond them may go unnoticed.
ImagePart decode_part(std::span<const std::byte> bytes, std::string_view name, Index reduction,
                      const ChoosePart& choose, int bits = kWideBits);

/// What `decode_image` gives, but without pixels. Throws as that does, except that damage among the
/// pixels may go unnoticed.
Image measure_image(std::span<const std::byte> bytes, std::string_view name);

/// Only JPEG files are decoded at a reduced size.
bool is_jpeg(std::span<const std::byte> bytes);

/// The format of an image that can be decoded, such as "PNG" or "progressive JPEG".
std::string_view image_kind(std::span<const std::byte> bytes);

}  // namespace lockstep::io
