#include <algorithm>
#include <utility>

#include "lockstep/base/error.hpp"

#include "io/image_formats.hpp"

namespace lockstep::io {
namespace {

constexpr std::uint32_t kAsStored = 1;

/// An EXIF block is a TIFF file; the orientation is in its first directory.
std::optional<std::uint32_t> orientation_in(ImageBytes tiff) {
  constexpr std::uint32_t kOrientationTag = 0x112;
  constexpr std::uint32_t kLongType = 4;
  constexpr Index kEntrySize = 12;

  if (tiff.empty()) return std::nullopt;
  const ByteOrder order = tiff.front() == 'M' ? ByteOrder::big : ByteOrder::little;
  try {
    const Index directory = number_at(tiff, 4, 4, order);
    const Index entries = number_at(tiff, directory, 2, order);
    for (Index i = 0; i < entries; ++i) {
      const Index entry = directory + 2 + i * kEntrySize;
      if (number_at(tiff, entry, 2, order) != kOrientationTag) continue;
      const bool is_long = number_at(tiff, entry + 2, 2, order) == kLongType;
      return number_at(tiff, entry + 8, is_long ? 4 : 2, order);
    }
  } catch (const BadInput&) {
    return std::nullopt;  // Broken metadata is common, and viewers show such images too.
  }
  return std::nullopt;
}

}  // namespace

std::uint32_t orientation_in_xmp(std::string_view xmp) {
  for (const std::string_view opening : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const std::size_t at = xmp.find(opening);
    if (at != std::string_view::npos && at + opening.size() < xmp.size())
      return xmp[at + opening.size()] - '0';
  }
  return kAsStored;
}

Image upright(Image image, ImageBytes exif, std::string_view xmp) {
  return upright(std::move(image), orientation_in(exif).value_or(orientation_in_xmp(xmp)));
}

Image upright(Image image, std::uint32_t orientation) {
  if (orientation <= kAsStored || orientation > 8) return image;

  const bool transposed = orientation >= 5;
  const bool from_right = orientation % 4 == 3 || orientation == 2 || orientation == 8;
  const bool from_bottom = orientation % 4 == 3 || orientation == 4 || orientation == 6;
  Image turned{transposed ? image.width : image.height, transposed ? image.height : image.width,
               std::vector<std::uint8_t>(image.pixels.size()), static_cast<int>(orientation)};
  if (image.pixels.empty()) return turned;
  const std::uint8_t* pixel = image.pixels.data();
  for (Index row = 0; row < image.height; ++row) {
    const Index y = from_bottom ? image.height - 1 - row : row;
    for (Index column = 0; column < image.width; ++column, pixel += kChannels) {
      const Index x = from_right ? image.width - 1 - column : column;
      const Index target = transposed ? x * turned.width + y : y * turned.width + x;
      std::copy_n(pixel, kChannels, &turned.pixels[target * kChannels]);
    }
  }
  return turned;
}

}  // namespace lockstep::io
