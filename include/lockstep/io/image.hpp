#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "lockstep/base/shape.hpp"

namespace lockstep::io {

inline constexpr Index kChannels = 3;
inline constexpr Index kMaxImagePixels = Index{1} << 27U;
inline constexpr std::size_t kMaxImageBytes = std::size_t{1} << 30U;

inline constexpr int kWideBits = 16;

/// 8-bit RGB, [height, width, 3].
struct Image {
  Index height = 0;
  Index width = 0;
  std::vector<std::uint8_t> pixels;
  /// The EXIF orientation, 1 to 8, by which the stored pixels have been turned.
  int orientation = 1;
  /// The largest of its stored 16-bit samples; 0 if they have fewer bits.
  int largest_wide_sample = 0;

  friend bool operator==(const Image& a, const Image& b) {
    return a.height == b.height && a.width == b.width && a.pixels == b.pixels;
  }
};

/// Decodes JPEG, PNG, WebP, TIFF, BMP or binary PNM, told apart by content, and turns it upright.
/// Alpha is dropped, as are all pages or frames but the first. Throws BadInput, beginning with
/// `name`, for anything else, and for a file that is truncated, corrupt or over the limits.
/// Thread-safe. A JPEG's sides are divided by `reduction` (1, 2, 4 or 8) and rounded up, which
/// saves time; other formats come whole. Of a 16-bit sample, the lowest `bits` span black to white,
/// and a larger value is white.
Image decode_image(std::span<const std::byte> bytes, std::string_view name, Index reduction = 1,
                   int bits = kWideBits);

/// The contents of an image file, not decoded. Throws BadInput.
std::vector<std::byte> read_image_bytes(const std::filesystem::path& file);

bool has_image_extension(std::string_view name);

/// Whether a file is meant to be an image, readable or not: by its extension or, failing that, by
/// its first bytes.
bool is_image_file(const std::filesystem::path& file);

}  // namespace lockstep::io
