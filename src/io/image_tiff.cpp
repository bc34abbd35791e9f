// libtiff unpacks the samples, and they become colours here: its own conversion darkens pixels by
// their alpha, and rounds otherwise than the other formats' decoders do.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include <tiffio.h>

#include "lockstep/base/error.hpp"

#include "io/image_formats.hpp"

namespace lockstep::io {
namespace {

/// A TIFF file in memory, whose faults become exceptions.
class TiffFile {
 public:
  explicit TiffFile(ImageBytes bytes) : bytes_(bytes) {
    // Before version 4.5, libtiff's handlers are the whole process's.
    static std::once_flag once;
    std::call_once(once, [] {
      TIFFSetErrorHandler(note_error);
      TIFFSetWarningHandler(note_warning);
    });
    fault().clear();
    tiff_.reset(TIFFClientOpen(
        "TIFF", "rm", this, read, read, seek, [](thandle_t) { return 0; },
        [](thandle_t self) -> toff_t { return static_cast<TiffFile*>(self)->bytes_.size(); },
        nullptr, nullptr));
    require(tiff_ != nullptr);
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }

  /// The tag's value, or its default, or zero.
  template <class T>
  T field(ttag_t tag) const {
    T value = 0;
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

  /// Whether the file is as long as its tiles or strips say.
  bool has_all_blocks() const {
    const std::uint32_t blocks =
        TIFFIsTiled(get()) != 0 ? TIFFNumberOfTiles(get()) : TIFFNumberOfStrips(get());
    for (std::uint32_t i = 0; i < blocks; ++i) {
      const std::uint64_t size = TIFFGetStrileByteCount(get(), i);
      if (size == 0 || TIFFGetStrileOffset(get(), i) + size > bytes_.size()) return false;
    }
    return true;
  }

  /// The tile or strip of one plane that starts at this pixel.
  void read_block(std::uint32_t top, std::uint32_t left, std::uint16_t plane,
                  std::span<std::uint8_t> block) const {
    fault().clear();  // Odd tags are common, and do no harm.
    const tmsize_t size =
        TIFFIsTiled(get()) != 0
            ? TIFFReadEncodedTile(get(), TIFFComputeTile(get(), left, top, 0, plane), block.data(),
                                  std::ssize(block))
            : TIFFReadEncodedStrip(get(), TIFFComputeStrip(get(), top, plane), block.data(),
                                   std::ssize(block));
    require(size > 0 && fault().empty());
  }

 private:
  static std::string& fault() {
    thread_local std::string message;
    return message;
  }

  [[gnu::format(printf, 2, 0)]] static void note_error(const char* /*module*/, const char* format,
                                                       va_list arguments) {
    std::array<char, 256> message{};
    if (std::vsnprintf(message.data(), message.size(), format, arguments) > 0) {
      fault() = message.data();
    }
  }

  /// The codecs only warn of lost pixels. Their `PreDecode` steps warn of forms that they do read,
  /// except that an "Improper" JPEG is smaller than its block.
  [[gnu::format(printf, 2, 0)]] static void note_warning(const char* module, const char* format,
                                                         va_list arguments) {
    const bool harmless = module != nullptr && std::string_view(module).ends_with("PreDecode") &&
                          !std::string_view(format).starts_with("Improper");
    if (!harmless) note_error(module, format, arguments);
  }

  static tmsize_t read(thandle_t self, void* target, tmsize_t wanted) {
    TiffFile& file = *static_cast<TiffFile*>(self);
    const ImageBytes rest = file.bytes_.subspan(std::min<toff_t>(file.at_, file.bytes_.size()));
    const tmsize_t size = std::min(wanted, std::ssize(rest));
    std::copy_n(rest.begin(), size, static_cast<std::uint8_t*>(target));
    file.at_ += size;
    file.truncated_ = file.truncated_ || size < wanted;
    return size;
  }

  static toff_t seek(thandle_t self, toff_t offset, int whence) {
    TiffFile& file = *static_cast<TiffFile*>(self);
    if (whence != SEEK_CUR) file.at_ = whence == SEEK_END ? file.bytes_.size() : 0;
    return file.at_ += offset;
  }

  void require(bool succeeded) const {
    // Even if libtiff went on: without its palette, it calls an image grey.
    if (truncated_) throw BadInput("the file is truncated");
    if (!succeeded) throw BadInput("{}", fault().empty() ? "it is damaged" : fault());
  }

  ImageBytes bytes_;
  toff_t at_ = 0;
  bool truncated_ = false;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

/// What a pixel's samples mean.
class TiffColours {
 public:
  /// Four inks and alpha at most. Those of 16 bits are narrowed.
  using Samples = std::array<int, 5>;

  /// Throws BadInput for samples that are not read.
  TiffColours(const TiffFile& file, Narrowing& narrow)
      : narrow_(&narrow),
        bits_(file.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE)),
        count_(file.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL)) {
    auto space = file.field<std::uint16_t>(TIFFTAG_PHOTOMETRIC);
    if (space == PHOTOMETRIC_YCBCR &&
        file.field<std::uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG &&
        file.field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG) {
      TIFFSetField(file.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
      space = PHOTOMETRIC_RGB;
    }
    if (space > PHOTOMETRIC_PALETTE && space != PHOTOMETRIC_SEPARATED) {
      throw BadInput("its colours are not grey, RGB, CMYK or a palette's; convert it to RGB");
    }
    if (space == PHOTOMETRIC_RGB) colours_ = 3;
    if (space == PHOTOMETRIC_SEPARATED) colours_ = 4;
    if (count_ != colours_ && count_ != colours_ + 1) {
      throw BadInput("it has {} channels where its colours take {}; convert it to RGB", count_,
                     colours_);
    }
    if (file.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_UINT) {
      throw BadInput("its samples are signed or floating-point numbers; convert it to 8 bits");
    }
    if (!std::has_single_bit(static_cast<unsigned>(bits_)) || bits_ < (colours_ > 1 ? 8 : 1) ||
        bits_ > (space == PHOTOMETRIC_PALETTE ? 8 : 16)) {
      throw BadInput("it has {} bits a sample; convert it to 8", bits_);
    }
    if (colours_ == 1) fill_palette(file, space);

    std::uint16_t extras = 0;
    const std::uint16_t* kinds = nullptr;
    TIFFGetFieldDefaulted(file.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    premultiplied_ = colours_ == 3 && count_ == 4 && extras > 0 && *kinds == EXTRASAMPLE_ASSOCALPHA;
  }

  int count() const { return count_; }

  /// `channel` is its place in the pixel.
  int sample(const std::uint8_t* row, Index index, Index channel) const {
    if (bits_ == 8) return row[index];
    if (bits_ == 16) {
      std::uint16_t wide = 0;
      std::memcpy(&wide, &row[2 * index], sizeof(wide));
      return channel < colours_ ? (*narrow_)(wide) : wide / 256;
    }
    const unsigned shift = 8 - bits_ - index * bits_ % 8;
    return static_cast<int>((unsigned{row[index * bits_ / 8]} >> shift) % levels());
  }

  std::uint8_t channel(const Samples& pixel, Index channel) const {
    if (colours_ == 1) return palette_[pixel[0]][channel];
    if (colours_ == 4) return ((255 - pixel[channel]) * (255 - pixel[3]) + 127) / 255;
    if (!premultiplied_) return pixel[channel];
    return pixel[3] == 0 ? 0 : std::min(255, pixel[channel] * 255 / pixel[3]);
  }

 private:
  unsigned levels() const { return 1U << static_cast<unsigned>(std::min(bits_, 8)); }

  void fill_palette(const TiffFile& file, int space) {
    std::array<const std::uint16_t*, kChannels> stored{};
    if (space == PHOTOMETRIC_PALETTE &&
        TIFFGetField(file.get(), TIFFTAG_COLORMAP, stored.data(), &stored[1], &stored[2]) == 0) {
      throw BadInput("it has no palette");
    }
    palette_.resize(levels());
    for (unsigned level = 0; level < levels(); ++level) {
      const unsigned grey = level * 255 / (levels() - 1);
      palette_[level].fill(space == PHOTOMETRIC_MINISWHITE ? 255 - grey : grey);
      for (Index i = 0; space == PHOTOMETRIC_PALETTE && i < kChannels; ++i) {
        palette_[level][i] = stored[i][level] / 256;
      }
    }
  }

  Narrowing* narrow_;
  int bits_;
  int count_;
  /// How many of the samples are not alpha.
  int colours_ = 1;
  bool premultiplied_ = false;
  /// The colour of each sample value, in a grey image too.
  std::vector<std::array<std::uint8_t, kChannels>> palette_;
};

/// `plane_bytes` lie between the samples of a pixel, or it is 0 if they lie together.
void convert_tiff_row(const TiffColours& colours, const std::uint8_t* row, Index plane_bytes,
                      Index width, std::uint8_t* rgb) {
  for (Index x = 0; x < width; ++x) {
    TiffColours::Samples pixel{};
    for (Index i = 0; i < colours.count(); ++i) {
      pixel[i] = plane_bytes > 0 ? colours.sample(row + i * plane_bytes, x, i)
                                 : colours.sample(row, x * colours.count() + i, i);
    }
    for (Index i = 0; i < kChannels; ++i) *rgb++ = colours.channel(pixel, i);
  }
}

/// The pixels lie in blocks, which are tiles or strips, with all samples together or a plane each.
void read_tiff_pixels(const TiffFile& file, const TiffColours& colours, Image& image) {
  const bool tiled = TIFFIsTiled(file.get()) != 0;
  const Index height = file.field<std::uint32_t>(tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
  const Index width = tiled ? file.field<std::uint32_t>(TIFFTAG_TILEWIDTH) : image.width;
  const Index row_bytes = tiled ? TIFFTileRowSize(file.get()) : TIFFScanlineSize(file.get());
  const Index rows = tiled ? height : std::min(height, image.height);
  const bool planar = file.field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const Index planes = planar ? colours.count() : 1;
  if (std::min({rows, width, row_bytes}) <= 0 ||
      row_bytes > static_cast<Index>(kMaxImageBytes) / rows / planes) {
    throw BadInput("its blocks of {} x {} pixels are empty or too large", width, rows);
  }
  const Index plane_bytes = rows * row_bytes;
  std::vector<std::uint8_t> block(planes * plane_bytes);

  for (Index top = 0; top < image.height; top += height) {
    for (Index left = 0; left < image.width; left += width) {
      for (Index plane = 0; plane < planes; ++plane) {
        file.read_block(top, left, plane,
                        std::span(block).subspan(plane * plane_bytes, plane_bytes));
      }
      for (Index y = 0; y < std::min(height, image.height - top); ++y) {
        convert_tiff_row(colours, &block[y * row_bytes], planar ? plane_bytes : 0,
                         std::min(width, image.width - left),
                         &image.pixels[((top + y) * image.width + left) * kChannels]);
      }
    }
  }
}

}  // namespace

Image decode_tiff(ImageBytes bytes, Narrowing& narrow, Reading reading) {
  const TiffFile file(bytes);
  if (file.field<std::uint32_t>(TIFFTAG_SUBFILETYPE) == FILETYPE_REDUCEDIMAGE) {
    throw BadInput("it starts with a thumbnail, as cameras' raw files do; convert it to PNG");
  }
  const TiffColours colours(file, narrow);
  // Some writers state too many bytes, so only decoding tells whether pixels are missing.
  if (reading == Reading::size && !file.has_all_blocks()) reading = Reading::pixels;
  Image image = blank_image(file.field<std::uint32_t>(TIFFTAG_IMAGELENGTH),
                            file.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH), reading);
  if (reading == Reading::pixels) read_tiff_pixels(file, colours, image);
  std::uint16_t orientation = 0;
  if (TIFFGetField(file.get(), TIFFTAG_ORIENTATION, &orientation) != 0)
    return upright(std::move(image), orientation);
  std::uint32_t size = 0;
  const char* xmp = nullptr;
  TIFFGetField(file.get(), TIFFTAG_XMLPACKET, &size, &xmp);
  return upright(std::move(image), orientation_in_xmp({xmp, size}));
}

}  // namespace lockstep::io
