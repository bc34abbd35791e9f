#include "lockstep/io/image.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <string>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"

#include "io/image_formats.hpp"
#include "io/whole_file.hpp"

namespace lockstep::io {
namespace {

using namespace std::string_view_literals;

struct Format {
  std::string_view name;
  std::string_view magic;
  /// Null for a format that is recognised only in order to name it.
  Image (*decode)(ImageBytes, Index reduction, Narrowing&, Reading) = nullptr;
  std::size_t offset = 0;
};

template <Image (*Decode)(ImageBytes, Reading)>
Image whole(ImageBytes bytes, Index /*reduction*/, Narrowing& /*narrow*/, Reading reading) {
  return Decode(bytes, reading);
}

template <Image (*Decode)(ImageBytes, Narrowing&, Reading)>
Image wide(ImageBytes bytes, Index /*reduction*/, Narrowing& narrow, Reading reading) {
  return Decode(bytes, narrow, reading);
}

Image reduced(ImageBytes bytes, Index reduction, Narrowing& /*narrow*/, Reading reading) {
  return decode_jpeg(bytes, reduction, reading);
}

constexpr std::array kFormats{
    Format{"JPEG", "\xFF\xD8\xFF", reduced},
    Format{"PNG", "\x89PNG", wide<decode_png>},
    Format{"WebP", "WEBP", whole<decode_webp>, 8},
    Format{"TIFF", "II*\0"sv, wide<decode_tiff>},
    Format{"TIFF", "MM\0*"sv, wide<decode_tiff>},
    Format{"TIFF", "II+\0"sv, wide<decode_tiff>},  // BigTIFF
    Format{"TIFF", "MM\0+"sv, wide<decode_tiff>},
    Format{"BMP", "BM", whole<decode_bmp>},
    Format{"PNM", "P4", wide<decode_pnm>},
    Format{"PNM", "P5", wide<decode_pnm>},
    Format{"PNM", "P6", wide<decode_pnm>},
    Format{"plain-text PNM", "P1\n"},
    Format{"plain-text PNM", "P2\n"},
    Format{"plain-text PNM", "P3\n"},
    Format{"GIF", "GIF8"},
    Format{"AVIF", "ftypavif", nullptr, 4},
    Format{"HEIC", "ftyphei", nullptr, 4},
    Format{"HEIC", "ftypmif1", nullptr, 4},
    Format{"JPEG 2000", "jP  \r\n", nullptr, 4},
    Format{"JPEG XL", "JXL \r\n", nullptr, 4},
    Format{"JPEG XL", "\xFF\x0A"},
};

constexpr std::array kImageExtensions{".jpg"sv,  ".jpeg"sv, ".jpe"sv,  ".jfif"sv, ".png"sv,
                                      ".bmp"sv,  ".pbm"sv,  ".pgm"sv,  ".ppm"sv,  ".pnm"sv,
                                      ".gif"sv,  ".tif"sv,  ".tiff"sv, ".webp"sv, ".avif"sv,
                                      ".heic"sv, ".heif"sv, ".jp2"sv,  ".jxl"sv};

const Format* format_of(std::string_view head) {
  for (const Format& format : kFormats) {
    if (head.substr(std::min(format.offset, head.size())).starts_with(format.magic)) return &format;
  }
  return nullptr;
}

Image decode(std::span<const std::byte> bytes, Index reduction, int bits, Reading reading) {
  const std::string_view text = as_text(bytes);
  if (text.empty()) throw BadInput("the file is empty");
  if (text.starts_with("version https://git-lfs")) {
    throw BadInput("a Git LFS pointer, not the image; run `git lfs pull`");
  }
  const Format* format = format_of(text);
  if (format == nullptr) throw BadInput("not a JPEG, PNG, WebP, TIFF, BMP or PNM image");
  if (format->decode == nullptr) {
    throw BadInput("{} images are not read; convert it to JPEG or PNG", format->name);
  }
  try {
    Narrowing narrow{bits};
    Image image = format->decode(image_bytes(bytes), reduction, narrow, reading);
    image.largest_wide_sample = narrow.largest;
    return image;
  } catch (const BadInput& fault) {
    throw BadInput("unreadable {}: {}", format->name, fault.what());
  }
}

}  // namespace

Image blank_image(Index height, Index width, Reading reading) {
  if (height <= 0 || width <= 0) throw BadInput("it has no pixels");
  if (height > kMaxImagePixels / width) {
    throw BadInput("{} x {} pixels is over the limit of {}; scale it down", width, height,
                   kMaxImagePixels);
  }
  if (reading == Reading::size) return {height, width};
  return {height, width, std::vector<std::uint8_t>(height * width * kChannels)};
}

void require_bytes(ImageBytes bytes, Index size) {
  if (std::ssize(bytes) < size) throw BadInput("the file is truncated");
}

std::uint32_t number_at(ImageBytes bytes, Index offset, Index size, ByteOrder order) {
  require_bytes(bytes, offset + size);
  std::uint32_t number = 0;
  for (Index i = 0; i < size; ++i) {
    number = number << 8U | bytes[offset + (order == ByteOrder::big ? i : size - 1 - i)];
  }
  return number;
}

Image decode_image(std::span<const std::byte> bytes, std::string_view name, Index reduction,
                   int bits) {
  try {
    return decode(bytes, reduction, bits, Reading::pixels);
  } catch (const BadInput& fault) {
    throw BadInput("{}: {}", name, fault.what());
  }
}

Image measure_image(std::span<const std::byte> bytes, std::string_view name) {
  try {
    const Image image = decode(bytes, 1, kWideBits, Reading::size);
    return {image.height, image.width, {}, image.orientation};
  } catch (const BadInput& fault) {
    throw BadInput("{}: {}", name, fault.what());
  }
}

std::string_view image_kind(std::span<const std::byte> bytes) {
  if (is_jpeg(bytes) && is_progressive_jpeg(image_bytes(bytes))) return "progressive JPEG";
  const Format* format = format_of(as_text(bytes));
  return format != nullptr ? format->name : "";
}

std::vector<std::byte> read_image_bytes(const std::filesystem::path& file) {
  return read_whole_file(file, kMaxImageBytes);
}

bool has_image_extension(std::string_view name) {
  const std::string_view extension = name.substr(std::min(name.rfind('.'), name.size()));
  return std::ranges::count(kImageExtensions, lower_case(std::string(extension))) != 0;
}

bool is_image_file(const std::filesystem::path& file) {
  if (has_image_extension(file.native())) return true;

  std::array<char, 16> head{};
  std::ifstream(file, std::ios::binary).read(head.data(), head.size());
  const Format* format = format_of({head.data(), head.size()});
  // Two bytes prove nothing: a note may well begin with "BMW".
  return format != nullptr && format->magic.size() > 2;
}

}  // namespace lockstep::io
