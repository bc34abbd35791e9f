#pragma once

// A program that includes this links WebP and TIFF::TIFF.

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <tiff.h>
#include <webp/encode.h>

#include "lockstep/io/image.hpp"

namespace lockstep::testing {

inline std::string as_webp(const io::Image& image, bool lossless = true) {
  const auto height = static_cast<int>(image.height);
  const auto width = static_cast<int>(image.width);
  std::uint8_t* encoded = nullptr;
  const std::size_t size =
      lossless ? WebPEncodeLosslessRGB(image.pixels.data(), width, height, 3 * width, &encoded)
               : WebPEncodeRGB(image.pixels.data(), width, height, 3 * width, 90, &encoded);
  std::string bytes(reinterpret_cast<const char*>(encoded), size);
  WebPFree(encoded);
  return bytes;
}

/// The 16-bit values of each tag, by its number.
using TiffTags = std::map<int, std::vector<Index>>;

/// `tags` add to or replace those of 8-bit RGB. `samples` end the file, as its one strip or tile.
inline std::string tiff_of(Index height, Index width, const std::string& samples,
                           TiffTags tags = {}) {
  const auto bytes_of = [](const std::vector<Index>& values) {
    std::string bytes;
    for (const Index value : values) {
      bytes += {static_cast<char>(value % 256), static_cast<char>(value / 256)};
    }
    return bytes;
  };
  const bool tiled = tags.contains(TIFFTAG_TILEWIDTH);
  const int start = tiled ? TIFFTAG_TILEOFFSETS : TIFFTAG_STRIPOFFSETS;
  tags.insert({{TIFFTAG_IMAGEWIDTH, {width}},
               {TIFFTAG_IMAGELENGTH, {height}},
               {TIFFTAG_BITSPERSAMPLE, {8}},
               {TIFFTAG_PHOTOMETRIC, {PHOTOMETRIC_RGB}},
               {TIFFTAG_SAMPLESPERPIXEL, {3}},
               {start, {0}},
               {tiled ? TIFFTAG_TILEBYTECOUNTS : TIFFTAG_STRIPBYTECOUNTS, {std::ssize(samples)}}});
  // A list of more than two values lies after the directory.
  const Index lists_at = 14 + 12 * std::ssize(tags);
  tags[start] = {lists_at};
  for (const auto& [tag, values] : tags) {
    if (values.size() > 2) tags[start][0] += 2 * std::ssize(values);
  }
  std::string head = "II" + bytes_of({42, 8, 0, std::ssize(tags)});
  std::string lists;
  for (auto [tag, values] : tags) {
    head += bytes_of({tag, TIFF_SHORT, std::ssize(values), 0});
    if (values.size() > 2) {
      const Index at = lists_at + std::ssize(lists);
      lists += bytes_of(std::exchange(values, {at}));
    }
    values.resize(2);
    head += bytes_of(values);
  }
  return head + bytes_of({0, 0}) + lists + samples;
}

inline std::string as_tiff(const io::Image& image, const TiffTags& tags = {}) {
  return tiff_of(image.height, image.width, {image.pixels.begin(), image.pixels.end()}, tags);
}

}  // namespace lockstep::testing
