#pragma once

#include <algorithm>
#include <csetjmp>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "lockstep/io/image.hpp"
#include "lockstep/io/image_part.hpp"

// The decoders throw BadInput with the fault alone; decode_image adds the file's name.

namespace lockstep::io {

using ImageBytes = std::span<const std::uint8_t>;

inline ImageBytes image_bytes(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
}

/// Makes bytes of 16-bit samples.
struct Narrowing {
  /// As for decode_image.
  int bits = kWideBits;
  int largest = 0;

  std::uint8_t operator()(unsigned sample) {
    largest = std::max(largest, static_cast<int>(sample));
    return static_cast<std::uint8_t>(std::min(sample >> static_cast<unsigned>(bits - 8), 255U));
  }
};

/// With `size`, a decoder may pass over the pixels, and give an image that has none.
enum class Reading { pixels, size };

Image decode_jpeg(ImageBytes bytes, Index reduction, Reading reading = Reading::pixels);
ImagePart decode_jpeg_part(ImageBytes bytes, Index reduction, const ChoosePart& choose);
bool is_progressive_jpeg(ImageBytes bytes);
Image decode_png(ImageBytes bytes, Narrowing& narrow, Reading reading);
Image decode_webp(ImageBytes bytes, Reading reading = Reading::pixels);
Image decode_tiff(ImageBytes bytes, Narrowing& narrow, Reading reading = Reading::pixels);
Image decode_bmp(ImageBytes bytes, Reading reading);
Image decode_pnm(ImageBytes bytes, Narrowing& narrow, Reading reading);

/// Throws BadInput for a size that is empty or over the limit.
Image blank_image(Index height, Index width, Reading reading = Reading::pixels);

/// `image` as it is meant to be seen, by the orientation in an EXIF block, or else in XMP.
Image upright(Image image, ImageBytes exif, std::string_view xmp);
/// 1 if it states none.
std::uint32_t orientation_in_xmp(std::string_view xmp);
/// By one of EXIF's orientations, 1 to 8. Any other number leaves `image` as it is.
Image upright(Image image, std::uint32_t orientation);

enum class ByteOrder { little, big };

/// The unsigned number in `size` bytes, at most 4, at `offset`. Throws BadInput beyond the end.
std::uint32_t number_at(ImageBytes bytes, Index offset, Index size, ByteOrder order);

/// Throws BadInput, as for a truncated file, unless there are `size` bytes.
void require_bytes(ImageBytes bytes, Index size);

/// Runs `calls` to a C library that reports an error by jumping to `target`; false if it did.
/// The jump runs no destructors, so `calls` may own nothing.
template <class Calls>
bool completes(std::jmp_buf& target, const Calls& calls) {
  if (setjmp(target) != 0) return false;
  calls();
  return true;
}

}  // namespace lockstep::io
