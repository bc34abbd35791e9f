#include <algorithm>
#include <charconv>
#include <new>
#include <string>
#include <utility>

#include <png.h>

#include "lockstep/base/error.hpp"

#include "io/image_formats.hpp"
#include "io/whole_file.hpp"

namespace lockstep::io {
namespace {

class PngReader {
 public:
  explicit PngReader(ImageBytes bytes)
      : unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  Image read(Narrowing& narrow, Reading reading) {
    if (info_ == nullptr) throw std::bad_alloc();
    call([&] {
      png_set_read_fn(png_, this, supply);
      png_read_info(png_, info_);
    });
    Image image =
        blank_image(png_get_image_height(png_, info_), png_get_image_width(png_, info_), reading);
    if (reading == Reading::size) return turned(std::move(image));
    const bool is_wide = png_get_bit_depth(png_, info_) == kWideBits;
    std::vector<std::uint8_t> wide(is_wide ? 2 * image.pixels.size() : 0);
    std::vector<png_bytep> rows(image.height);
    for (Index y = 0; y < image.height; ++y) {
      const Index start = y * image.width * kChannels;
      rows[y] = is_wide ? &wide[2 * start] : &image.pixels[start];
    }
    call([&] {
      png_set_expand(png_);
      png_set_strip_alpha(png_);
      png_set_gray_to_rgb(png_);
      png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      png_read_image(png_, rows.data());
      png_read_end(png_, info_);  // eXIf may follow the pixels.
    });
    for (std::size_t i = 0; i < wide.size(); i += 2)
      image.pixels[i / 2] = narrow(wide[i] * 256U + wide[i + 1]);
    return turned(std::move(image));
  }

 private:
  Image turned(Image image) const {
    png_uint_32 exif_size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &exif_size, &exif);
    const std::vector<std::uint8_t> profile = exif_in_profile(text_chunk("Raw profile type exif"));
    return upright(std::move(image),
                   exif_size > 0 ? ImageBytes(exif, exif_size) : ImageBytes(profile),
                   text_chunk("XML:com.adobe.xmp"));
  }

  std::string_view text_chunk(std::string_view key) const {
    png_textp texts = nullptr;
    const int count = png_get_text(png_, info_, &texts, nullptr);
    for (const png_text& text : std::span(texts, count)) {
      if (text.key == key && text.text != nullptr) return text.text;
    }
    return {};
  }

  /// ImageMagick's form: three lines of heading, and then the block in hexadecimal.
  static std::vector<std::uint8_t> exif_in_profile(std::string_view text) {
    constexpr std::string_view kPrefix = "457869660000";  // "Exif" and two zeros
    for (int line = 0; line < 3; ++line) text.remove_prefix(text.find('\n') + 1);
    std::string digits(text);
    std::erase(digits, '\n');
    std::vector<std::uint8_t> block;
    for (std::size_t i = digits.starts_with(kPrefix) ? kPrefix.size() : 0; i + 1 < digits.size();
         i += 2) {
      std::from_chars(&digits[i], &digits[i + 2], block.emplace_back(), 16);
    }
    return block;
  }

  [[noreturn]] static void fail(png_structp png, png_const_charp message) {
    auto* reader = static_cast<PngReader*>(png_get_error_ptr(png));
    reader->fault_ = message;
    std::longjmp(reader->escape_, 1);
  }

  static void supply(png_structp png, png_bytep out, std::size_t size) {
    ImageBytes& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (unread.size() < size) fail(png, "the file is truncated");
    std::copy_n(unread.begin(), size, out);
    unread = unread.subspan(size);
  }

  template <class Calls>
  void call(const Calls& calls) {
    if (!completes(escape_, calls)) throw BadInput("{}", fault_);
  }

  ImageBytes unread_;
  std::string fault_;
  std::jmp_buf escape_{};
  png_structp png_;
  png_infop info_;
};

/// The file with its other chunks before an empty one of pixels, where libpng's header ends.
std::vector<std::uint8_t> without_pixels(ImageBytes bytes) {
  using namespace std::string_view_literals;
  constexpr Index kSignature = 8;
  constexpr Index kChunkFrame = 12;
  require_bytes(bytes, kSignature);
  std::vector<std::uint8_t> kept(bytes.begin(), bytes.begin() + kSignature);
  for (bytes = bytes.subspan(kSignature);;) {
    const Index size = kChunkFrame + number_at(bytes, 0, 4, ByteOrder::big);
    require_bytes(bytes, size);
    const std::string_view type = as_text(std::as_bytes(bytes.subspan(4, 4)));
    if (type == "IEND") break;
    if (type != "IDAT") kept.insert(kept.end(), bytes.begin(), bytes.begin() + size);
    bytes = bytes.subspan(size);
  }
  std::ranges::copy("\0\0\0\0IDAT"sv, std::back_inserter(kept));
  return kept;
}

}  // namespace

Image decode_png(ImageBytes bytes, Narrowing& narrow, Reading reading) {
  if (reading == Reading::size) return PngReader(without_pixels(bytes)).read(narrow, reading);
  return PngReader(bytes).read(narrow, reading);
}

}  // namespace lockstep::io
