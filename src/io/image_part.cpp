#include "lockstep/io/image_part.hpp"

#include <utility>

#include "lockstep/base/error.hpp"

#include "io/image_formats.hpp"
#include "io/whole_file.hpp"

namespace lockstep::io {

ImagePart all_of(Image image) {
  ImagePart part{.height = image.height, .width = image.width};
  part.held = std::move(image);
  return part;
}

ImagePart decode_part(std::span<const std::byte> bytes, std::string_view name, Index reduction,
                      const ChoosePart& choose, int bits) {
  if (!is_jpeg(bytes)) return all_of(decode_image(bytes, name, 1, bits));
  try {
    return decode_jpeg_part(image_bytes(bytes), reduction, choose);
  } catch (const BadInput& fault) {
    throw BadInput("{}: unreadable JPEG: {}", name, fault.what());
  }
}

bool is_jpeg(std::span<const std::byte> bytes) {
  return as_text(bytes).starts_with("\xFF\xD8\xFF");
}

}  // namespace lockstep::io
