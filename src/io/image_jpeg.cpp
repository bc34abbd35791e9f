#include <algorithm>
#include <array>
#include <cstdio>
#include <string_view>
#include <utility>

// clang-format off: jerror.h needs jpeglib.h first.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "lockstep/base/error.hpp"

#include "io/image_formats.hpp"
#include "io/whole_file.hpp"

namespace lockstep::io {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr std::string_view kExifPrefix("Exif\0\0", 6);
constexpr std::string_view kXmpPrefix = "http://ns.adobe.com/xap/1.0/";

class JpegReader {
 public:
  JpegReader() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = fail_if_pixels_are_lost;
  }
  ~JpegReader() { jpeg_destroy_decompress(&info_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  JpegReader& open(ImageBytes bytes, Index reduction) {
    // Zeros after a cut would decode as pixels. One after 0xFF is part of the data.
    while (bytes.size() > 2 && bytes.back() == 0 && bytes[bytes.size() - 2] != 0xFF)
      bytes = bytes.first(bytes.size() - 1);
    call([&] {
      jpeg_create_decompress(&info_);
      jpeg_mem_src(&info_, bytes.data(), bytes.size());
      jpeg_save_markers(&info_, kExifMarker, 0xFFFF);
      jpeg_read_header(&info_, TRUE);
      info_.scale_num = 1;
      info_.scale_denom = static_cast<unsigned>(reduction);
      jpeg_calc_output_dimensions(&info_);
    });
    return *this;
  }

  bool is_progressive() const { return info_.progressive_mode != 0; }

  Image measure() {
    // Without an end marker, only decoding tells whether pixels are missing too.
    const ImageBytes scans(info_.src->next_input_byte, info_.src->bytes_in_buffer);
    if (as_text(std::as_bytes(scans)).rfind("\xFF\xD9") == std::string_view::npos) return read();
    return turned(blank_image(info_.output_height, info_.output_width, Reading::size));
  }

  Image read() {
    Image image = blank_image(info_.output_height, info_.output_width);
    const std::string exif = marker_after(kExifPrefix);
    const std::string xmp = marker_after(kXmpPrefix);
    const bool inks = info_.num_components == 4;
    info_.out_color_space = inks ? JCS_CMYK : JCS_RGB;
    std::vector<std::uint8_t> ink_row(inks ? image.width * 4 : 0);
    call([&] {
      jpeg_start_decompress(&info_);
      for (Index y = 0; y < image.height; ++y) {
        std::uint8_t* row = &image.pixels[y * image.width * kChannels];
        std::uint8_t* target = inks ? ink_row.data() : row;
        jpeg_read_scanlines(&info_, &target, 1);
        inks_to_rgb(ink_row, row);
      }
    });
    const bool has_all_scans = is_complete();
    call([&] { jpeg_finish_decompress(&info_); });
    if (has_ended_ && !has_all_scans) throw BadInput("the file is truncated");
    return upright(std::move(image), image_bytes(std::as_bytes(std::span(exif))), xmp);
  }

  /// Leaves out the rows below the part, and most of the work on the columns beside it.
  ImagePart read_part(const ChoosePart& choose) {
    // Chroma is interpolated, so pixels near a cut differ from those of the whole.
    constexpr Index kMargin = 16;
    ImagePart part{.height = info_.output_height, .width = info_.output_width};
    if (!can_be_cut()) return all_of(read());
    const Wanted wanted = choose(part.height, part.width);
    JDIMENSION left = std::max<Index>(wanted.columns.begin - kMargin, 0);
    JDIMENSION width = std::min(wanted.columns.end + kMargin, part.width) - left;
    info_.out_color_space = JCS_RGB;
    call([&] {
      jpeg_start_decompress(&info_);
      jpeg_crop_scanline(&info_, &left, &width);
    });
    part.held = blank_image(wanted.rows.size(), width);
    part.top = wanted.rows.begin;
    part.left = left;
    call([&] {
      for (Index y = 0; y < wanted.rows.end; ++y) {
        const Index place = std::max<Index>(y - part.top, 0);
        std::uint8_t* row = &part.held.pixels[place * width * kChannels];
        jpeg_read_scanlines(&info_, &row, 1);
      }
    });
    return part;
  }

 private:
  [[noreturn]] static void fail(j_common_ptr info) {
    std::longjmp(static_cast<JpegReader*>(info->client_data)->escape_, 1);
  }

  /// libjpeg only warns of lost pixels, and paints the rest of the image grey.
  static void fail_if_pixels_are_lost(j_common_ptr info, int /*level*/) {
    // A file may lack only its end marker. If it lacks more, the decoder hits the one put in.
    if (info->err->msg_code == JWRN_JPEG_EOF)
      static_cast<JpegReader*>(info->client_data)->has_ended_ = true;
    constexpr std::array kLosses{JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC,
                                 JWRN_BOGUS_PROGRESSION};
    if (std::ranges::count(kLosses, info->err->msg_code) != 0) fail(info);
  }

  /// Whether every scan has come. Arithmetic coding never tells where its data runs out.
  bool is_complete() const {
    for (int i = 0; i < info_.num_components; ++i) {
      if (info_.comp_info[i].quant_table == nullptr) return false;
      if (is_progressive() && std::ranges::count(info_.coef_bits[i], 0) != DCTSIZE2) return false;
    }
    return info_.arith_code == 0;
  }

  /// The inks are stored inverted, as Adobe's programs write them.
  static void inks_to_rgb(ImageBytes inks, std::uint8_t* rgb) {
    for (std::size_t at = 0; at < inks.size(); at += 4) {
      for (std::size_t ink = 0; ink < 3; ++ink) {
        *rgb++ = static_cast<std::uint8_t>((inks[at + ink] * inks[at + 3] + 127) / 255);
      }
    }
  }

  template <class Calls>
  void call(const Calls& calls) {
    if (completes(escape_, calls)) return;
    if (has_ended_) throw BadInput("the file is truncated");
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
    throw BadInput("{}", message.data());
  }

  /// Only the usual forms: with rarer chroma, libjpeg's cropped rows differ from the whole ones.
  bool can_be_cut() const {
    if (is_progressive() || info_.num_components > 3) return false;
    for (int i = 0; i < info_.num_components; ++i) {
      const jpeg_component_info& plane = info_.comp_info[i];
      if (std::max(plane.h_samp_factor, plane.v_samp_factor) > (i == 0 ? 2 : 1)) return false;
    }
    return turned(blank_image(1, 1)).orientation == 1;
  }

  /// Only before the pixels are read, which frees the markers.
  Image turned(Image image) const {
    const std::string exif = marker_after(kExifPrefix);
    return upright(std::move(image), image_bytes(std::as_bytes(std::span(exif))),
                   marker_after(kXmpPrefix));
  }

  std::string marker_after(std::string_view prefix) const {
    for (const auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data =
          as_text(std::as_bytes(std::span(marker->data, marker->data_length)));
      if (data.size() > prefix.size() && data.starts_with(prefix))
        return std::string(data.substr(prefix.size()));
    }
    return {};
  }

  bool has_ended_ = false;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
};

}  // namespace

Image decode_jpeg(ImageBytes bytes, Index reduction, Reading reading) {
  JpegReader reader;
  reader.open(bytes, reduction);
  return reading == Reading::size ? reader.measure() : reader.read();
}

ImagePart decode_jpeg_part(ImageBytes bytes, Index reduction, const ChoosePart& choose) {
  return JpegReader().open(bytes, reduction).read_part(choose);
}

bool is_progressive_jpeg(ImageBytes bytes) {
  return JpegReader().open(bytes, 1).is_progressive();
}

}  // namespace lockstep::io
