#include <algorithm>
#include <new>
#include <string>
#include <utility>

#include <png.h>

#include "lockstep/base/error.hpp"

#include "io/image_formats.hpp"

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

  Image read() {
    if (info_ == nullptr) throw std::bad_alloc();
    call([&] {
      png_set_read_fn(png_, this, supply);
      png_read_info(png_, info_);
    });
    Image image = blank_image(png_get_image_height(png_, info_), png_get_image_width(png_, info_));
    std::vector<png_bytep> rows(image.height);
    for (Index y = 0; y < image.height; ++y) {
      rows[y] = &image.pixels[y * image.width * kChannels];
    }
    call([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_strip_alpha(png_);
      png_set_gray_to_rgb(png_);
      png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      png_read_image(png_, rows.data());
      png_read_end(png_, info_);  // eXIf may follow the pixels.
    });
    png_uint_32 exif_size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &exif_size, &exif);
    return upright(std::move(image), ImageBytes(exif, exif_size));
  }

 private:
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

}  // namespace

Image decode_png(ImageBytes bytes) {
  return PngReader(bytes).read();
}

}  // namespace lockstep::io
