#include "io/image_part.hpp"

#include <utility>

#include "lockstep/base/error.hpp"

#include "io/image_formats.hpp"
#include "io/whole_file.hpp"

namespace lockstep::io {
namespace {

ImageBytes image_bytes(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
}

}  // namespace

ImagePart all_of(Image image) {
  ImagePart part{.height = image.height, .width = image.width};
  part.held = std::move(image);
  return part;
}

ImagePart decode_part(std::span<const std::byte> bytes, std::string_view name, Index reduction,
                      const ChoosePart& choose) {
  if (!is_jpeg(bytes)) return all_of(decode_image(bytes, name));
  try {
    return decode_jpeg_part(image_bytes(bytes), reduction, choose);
  } catch (const BadInput& fault) {
    throw BadInput("{}: unreadable JPEG: {}", name, fault.what());
  }
}

bool is_jpeg(std::span<const std::byte> bytes) {
  return as_text(bytes).starts_with("\xFF\xD8\xFF");
}

std::string_view image_kind(std::span<const std::byte> bytes) {
  if (is_jpeg(bytes)) return is_progressive_jpeg(image_bytes(bytes)) ? "progressive JPEG" : "JPEG";
  if (as_text(bytes).starts_with("BM")) return "BMP";
  return as_text(bytes).starts_with('P') ? "PNM" : "PNG";
}

}  // namespace lockstep::io
