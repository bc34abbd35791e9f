// The uncompressed formats: BMP and binary PNM.

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cstdlib>

#include "lockstep/base/error.hpp"

#include "io/image_formats.hpp"

namespace lockstep::io {
namespace {

/// Value `index` of a row of values of 1, 2, 4 or 8 bits, the highest bits first.
unsigned packed_value(ImageBytes row, Index index, Index bits) {
  const auto shift = static_cast<unsigned>(8 - bits - index * bits % 8);
  return (unsigned{row[index * bits / 8]} >> shift) & ((1U << static_cast<unsigned>(bits)) - 1);
}

std::uint32_t bmp_number(ImageBytes bytes, Index offset, Index size = 4) {
  return number_at(bytes, offset, size, ByteOrder::little);
}

/// Which bits of a pixel without a palette are red, green and blue.
std::array<std::uint32_t, 3> bmp_masks(ImageBytes bytes, Index bits) {
  constexpr std::uint32_t kPlain = 0;
  constexpr std::uint32_t kBitFields = 3;
  const std::uint32_t compression = bmp_number(bytes, 30);
  if (compression == kBitFields) {
    return {bmp_number(bytes, 54), bmp_number(bytes, 58), bmp_number(bytes, 62)};
  }
  if (compression != kPlain) throw BadInput("it is compressed; convert it to PNG");
  if (bits == 16) return {0x7C00, 0x3E0, 0x1F};
  return {0xFF0000, 0xFF00, 0xFF};
}

std::uint8_t masked_channel(std::uint32_t pixel, std::uint32_t mask) {
  return mask == 0 ? 0 : static_cast<std::uint8_t>(std::uint64_t{pixel & mask} * 255 / mask);
}

/// Refuses a file that lacks the rows before asking for their memory.
Image image_for(ImageBytes bytes, Index raster, Index stride, Index height, Index width,
                Reading reading) {
  // blank_image has a better message for these, and their products could overflow.
  const bool sound = height > 0 && width > 0 && height <= kMaxImagePixels / width;
  if (sound) require_bytes(bytes, raster + height * stride);
  return blank_image(height, width, reading);
}

/// The next number of a PNM header. Leaves `at` after the one blank that ends it.
Index pnm_number(ImageBytes bytes, Index& at) {
  const auto next = [&] { return static_cast<int>(number_at(bytes, at++, 1, ByteOrder::big)); };
  int letter = next();
  for (bool comment = false; comment || letter == '#' || std::isspace(letter) != 0;) {
    comment = (comment || letter == '#') && letter != '\n' && letter != '\r';
    letter = next();
  }
  Index number = 0;
  for (; std::isdigit(letter) != 0 && number <= kMaxImagePixels; letter = next()) {
    number = number * 10 + (letter - '0');
  }
  if (std::isspace(letter) == 0) throw BadInput("its header is corrupt");
  return number;
}

Image decode_bitmap(ImageBytes raster, Index height, Index width, Reading reading) {
  const Index stride = ceil_div(width, 8);
  Image image = image_for(raster, 0, stride, height, width, reading);
  if (reading == Reading::size) return image;
  auto out = image.pixels.begin();
  for (Index y = 0; y < image.height; ++y) {
    for (Index x = 0; x < image.width; ++x) {
      const bool black = packed_value(raster.subspan(y * stride), x, 1) != 0;
      out = std::fill_n(out, kChannels, black ? 0 : 255);
    }
  }
  return image;
}

}  // namespace

Image decode_bmp(ImageBytes bytes, Reading reading) {
  const Index raster = bmp_number(bytes, 10);
  const Index header_size = bmp_number(bytes, 14);
  const Index width = static_cast<std::int32_t>(bmp_number(bytes, 18));
  const Index signed_height = static_cast<std::int32_t>(bmp_number(bytes, 22));
  const std::uint32_t bits = bmp_number(bytes, 28, 2);
  if (header_size < 40 || bits > 32 || (bits != 24 && !std::has_single_bit(bits))) {
    throw BadInput("its header is corrupt, or of OS/2's kind");
  }
  const std::array<std::uint32_t, 3> masks = bmp_masks(bytes, bits);
  const Index palette = 14 + header_size;

  const Index stride = round_up(width * bits, 32) / 8;
  Image image = image_for(bytes, raster, stride, std::abs(signed_height), width, reading);
  if (reading == Reading::size) return image;
  auto out = image.pixels.begin();
  for (Index y = 0; y < image.height; ++y) {
    const Index stored_row = signed_height < 0 ? y : image.height - 1 - y;
    const ImageBytes row = bytes.subspan(raster + stored_row * stride);
    for (Index x = 0; x < width; ++x) {
      const std::uint32_t pixel =
          bits <= 8 ? bmp_number(bytes, palette + Index{4} * packed_value(row, x, bits))
                    : bmp_number(row, x * bits / 8, bits / 8);
      for (const std::uint32_t mask : masks) *out++ = masked_channel(pixel, mask);
    }
  }
  return image;
}

Image decode_pnm(ImageBytes bytes, Narrowing& narrow, Reading reading) {
  Index at = 2;
  const Index width = pnm_number(bytes, at);
  const Index height = pnm_number(bytes, at);
  if (bytes[1] == '4') return decode_bitmap(bytes.subspan(at), height, width, reading);

  const Index white = pnm_number(bytes, at);
  if (white < 1 || white > 0xFFFF) throw BadInput("its header is corrupt");
  const Index copies = bytes[1] == '5' ? kChannels : 1;
  const Index depth = white > 255 ? 2 : 1;
  Image image = image_for(bytes, at, width * kChannels / copies * depth, height, width, reading);
  const Index values = std::ssize(image.pixels) / copies;
  auto out = image.pixels.begin();
  for (Index i = 0; i < values; ++i, at += depth) {
    Index value = depth == 1 ? bytes[at] : bytes[at] * 256 + bytes[at + 1];
    // A header that states a lower white has said what the range is.
    const std::uint8_t narrowed = white == 0xFFFF ? narrow(value) : 0;
    if (white != 255) value = std::min<Index>((value * 255 + white / 2) / white, 255);
    if (white == 0xFFFF && narrow.bits < kWideBits) value = narrowed;
    out = std::fill_n(out, copies, static_cast<std::uint8_t>(value));
  }
  return image;
}

}  // namespace lockstep::io
