#pragma once

// A program that includes this links JPEG::JPEG.

#include <cstdio>
#include <string>
#include <vector>

#include <jpeglib.h>

#include "lockstep/base/random.hpp"
#include "lockstep/io/image.hpp"

namespace lockstep::testing {

struct JpegForm {
  bool progressive = false;
  /// The pixels that share a chroma sample.
  int across = 2;
  int down = 2;
  bool grey = false;
};

inline io::Image noise_image(Index height, Index width, Random& random) {
  io::Image image{height, width, std::vector<std::uint8_t>(3 * height * width)};
  for (std::uint8_t& value : image.pixels) value = static_cast<std::uint8_t>(random.bits());
  return image;
}

/// At the highest quality.
inline std::string as_jpeg(io::Image image, const JpegForm& form = {}) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  std::string bytes(4096 + 4 * image.pixels.size(), 0);
  auto* buffer = reinterpret_cast<unsigned char*>(bytes.data());
  std::size_t size = bytes.size();
  jpeg_mem_dest(&info, &buffer, &size);
  info.image_height = image.height;
  info.image_width = image.width;
  info.input_components = io::kChannels;
  info.in_color_space = JCS_RGB;
  jpeg_set_defaults(&info);
  info.comp_info[0].h_samp_factor = form.across;
  info.comp_info[0].v_samp_factor = form.down;
  if (form.grey) jpeg_set_colorspace(&info, JCS_GRAYSCALE);
  jpeg_set_quality(&info, 100, TRUE);
  if (form.progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  for (Index y = 0; y < image.height; ++y) {
    unsigned char* row = &image.pixels[y * image.width * io::kChannels];
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  return bytes.substr(0, size);
}

}  // namespace lockstep::testing
