// Refusals and robustness. tests/peers/test_images.py compares every odd form with Pillow.

#include "lockstep/io/image.hpp"

#include <cstdio>
#include <cstdlib>

#include <gmock/gmock.h>
#include <png.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/io/image_part.hpp"

#include "support/jpeg.hpp"
#include "support/temp_dir.hpp"
#include "support/throws.hpp"
#include "support/webp_and_tiff.hpp"

namespace lockstep::io {
namespace {

using namespace std::string_literals;
using testing::as_jpeg;
using testing::as_tiff;
using testing::as_webp;
using ::testing::ElementsAre;
using testing::throws_with;
using testing::tiff_of;

Image measure(const std::string& bytes) {
  return measure_image(std::as_bytes(std::span(bytes)), "cat.jpg");
}

/// Whatever can be decoded must also measure the same.
Image decode(const std::string& bytes) {
  Image image = decode_image(std::as_bytes(std::span(bytes)), "cat.jpg");
  EXPECT_NO_THROW(EXPECT_EQ(measure(bytes), (Image{image.height, image.width})));
  return image;
}

Image gradient() {
  Image image{20, 12};
  for (int y = 0; y < image.height; ++y) {
    for (int x = 0; x < image.width; ++x) {
      for (const int value : {4 * x, 4 * y, 200 - x - y}) image.pixels.push_back(value);
    }
  }
  return image;
}

std::string as_png(const Image& image) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(image.width),
                .height = static_cast<png_uint_32>(image.height),
                .format = PNG_FORMAT_RGB};
  std::string bytes(4096, 0);
  png_alloc_size_t size = bytes.size();
  png_image_write_to_memory(&png, bytes.data(), &size, 0, image.pixels.data(), 0, nullptr);
  return bytes.substr(0, size);
}

/// One column of two pixels, stored bottom first as blue, green, red and padding.
std::string tiny_bmp() {
  return "BM\x3E\0\0\0\0\0\0\0\x36\0\0\0\x28\0\0\0\1\0\0\0\2\0\0\0\1\0\x18\0"s +
         std::string(24, 0) + "\6\5\4\0\3\2\1\0"s;
}

std::string with_orientation(std::string jpeg, char orientation) {
  return jpeg.insert(2, "\xFF\xE1\0\x1E"s + "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0"s +
                            orientation + "\0\0"s);
}

std::vector<std::string> one_of_each() {
  return {with_orientation(as_jpeg(gradient()), 6),
          as_jpeg(gradient(), {.progressive = true}),
          as_png(gradient()),
          as_webp(gradient()),
          as_webp(gradient(), false),
          as_tiff(gradient()),
          tiny_bmp(),
          "P6 1 2 255 abcdef",
          "P4 9 1 ab"};
}

TEST(Image, LosslessFormatsGiveTheirPixels) {
  EXPECT_EQ(decode(as_png(gradient())), gradient());
  EXPECT_EQ(decode(as_webp(gradient())), gradient());
  EXPECT_EQ(decode(as_tiff(gradient())), gradient());
  EXPECT_EQ(decode(tiny_bmp()), (Image{2, 1, {1, 2, 3, 4, 5, 6}}));
  EXPECT_EQ(decode("P6\n# note\n1 2\n255\n\1\2\3\4\5\6"), decode(tiny_bmp()));
  EXPECT_THAT(decode("P5 2 1 65535 \xFF\xFF\x10\x10").pixels,
              ElementsAre(255, 255, 255, 16, 16, 16));
  EXPECT_THAT(decode("P4 2 1 \x80").pixels, ElementsAre(0, 0, 0, 255, 255, 255));
}

TEST(Image, JpegIsCloseAndProgressiveIsTheSame) {
  const Image original = gradient();
  const Image image = decode(as_jpeg(original));
  ASSERT_EQ(image.pixels.size(), original.pixels.size());
  for (std::size_t i = 0; i < image.pixels.size(); ++i) {
    ASSERT_NEAR(image.pixels[i], original.pixels[i], 6);
  }
  EXPECT_EQ(decode(as_jpeg(original, {.progressive = true})), image);
  EXPECT_EQ(decode(as_jpeg(original) + "trailing bytes"), image);
}

TEST(Image, ExifTurnsItUpright) {
  const std::string jpeg = as_jpeg(gradient());
  const Image stored = decode(jpeg);
  const Image turned = decode(with_orientation(jpeg, 6));
  ASSERT_EQ(turned.height, stored.width);
  // A quarter turn clockwise brings the bottom left corner to the top left.
  EXPECT_EQ(turned.pixels[1], stored.pixels[(stored.height - 1) * stored.width * 3 + 1]);
  EXPECT_EQ(turned.pixels[0], stored.pixels[(stored.height - 1) * stored.width * 3]);
  EXPECT_EQ(decode(with_orientation(jpeg, 99)), stored);
}

TEST(Image, EveryTruncationIsRefused) {
  for (std::string file : one_of_each()) {
    if (file.ends_with("\xFF\xD9")) file.resize(file.size() - 2);
    for (std::size_t size = 0; size < file.size(); ++size) {
      ASSERT_THAT([&] { decode(file.substr(0, size)); }, throws_with<BadInput>("cat.jpg: "))
          << size;
      ASSERT_THROW(measure(file.substr(0, size)), BadInput) << size;
    }
    EXPECT_THAT([&] { decode(file.substr(0, file.size() - 1)); },
                throws_with<BadInput>("truncated"));
  }
}

TEST(Image, AJpegMayLackItsEndMarkerButNoMore) {
  for (const bool progressive : {false, true}) {
    const std::string jpeg = as_jpeg(gradient(), {.progressive = progressive});
    for (const std::string& padding : {""s, std::string(64, 0)}) {
      EXPECT_EQ(decode(jpeg.substr(0, jpeg.size() - 2) + padding), decode(jpeg));
      EXPECT_THAT([&] { decode(jpeg.substr(0, jpeg.size() - 20) + padding); },
                  throws_with<BadInput>("truncated"));
    }
  }
}

TEST(Image, XmpTurnsItUnlessExifHasAWord) {
  const std::string xmp = "http://ns.adobe.com/xap/1.0/\0<a tiff:Orientation=\"6\"/>"s;
  const std::string plain = as_jpeg(gradient());
  const std::string jpeg =
      std::string(plain).insert(2, "\xFF\xE1\0"s + static_cast<char>(xmp.size() + 2) + xmp);
  EXPECT_EQ(decode(jpeg), decode(with_orientation(plain, 6)));
  EXPECT_EQ(decode(with_orientation(jpeg, 1)), decode(plain));
}

TEST(Image, WideSamplesAreNarrowedByTheirBits) {
  const std::array<std::uint16_t, 3> samples{0x0ABC, 0x0010, 0x1000};
  png_image header{
      .version = PNG_IMAGE_VERSION, .width = 1, .height = 1, .format = PNG_FORMAT_LINEAR_RGB};
  std::string png(4096, 0);
  png_alloc_size_t size = png.size();
  png_image_write_to_memory(&header, png.data(), &size, 0, samples.data(), 0, nullptr);
  const std::string tiff = tiff_of(1, 1, "\xBC\x0A\x10\0\0\x10"s, {{TIFFTAG_BITSPERSAMPLE, {16}}});
  for (const std::string& file : {png, tiff, "P6 1 1 65535 \x0A\xBC\0\x10\x10\0"s}) {
    const Image image = decode_image(std::as_bytes(std::span(file)), "a", 1, 12);
    EXPECT_THAT(image.pixels, ElementsAre(0xAB, 1, 255));
    EXPECT_EQ(image.largest_wide_sample, 0x1000);
  }
}

TEST(Image, AJpegWithAHoleIsRefused) {
  std::string jpeg = as_jpeg(gradient());
  jpeg.erase(jpeg.size() - 60, 58);
  EXPECT_THAT([&] { decode(jpeg); }, throws_with<BadInput>("unreadable JPEG"));
}

TEST(Image, AlteredFilesDecodeOrAreRefused) {
  Index refused = 0;
  for (const std::string& file : one_of_each()) {
    for (Index trial = 0; trial < 200; ++trial) {
      Random random(1, trial, 0, "damage");
      std::string altered = file;
      altered[random.below(std::ssize(file))] = static_cast<char>(random.bits());
      try {
        const Image image = decode(altered);
        ASSERT_EQ(image.pixels.size(), image.height * image.width * kChannels);
      } catch (const BadInput&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 200);
}

TEST(Image, RefusalsSayWhatWasFound) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "empty"},
      {"GIF89a", "GIF images are not read"},
      {"RIFF\x08\0\0\0WEBPVP8 "s, "unreadable WebP: its header is damaged"},
      {"RIFF\x16\0\0\0WEBPVP8X\n\0\0\0\0\0\0\0\x1F\x4E\0\x1F\x4E\0"s,
       "20000 x 20000 pixels is over"},
      {"II*\0...."s, "unreadable TIFF: the file is truncated"},
      {tiff_of(20000, 20000, "abc", {{TIFFTAG_COMPRESSION, {COMPRESSION_LZW}}}),
       "20000 x 20000 pixels is over"},
      {tiff_of(1, 1, "abc", {{TIFFTAG_TILEWIDTH, {60000}}, {TIFFTAG_TILELENGTH, {60000}}}),
       "blocks of 60000 x 60000 pixels"},
      {tiff_of(1, 1, "abc", {{TIFFTAG_COMPRESSION, {999}}}), "Compression scheme 999"},
      {tiff_of(1, 1, "abc", {{TIFFTAG_PHOTOMETRIC, {PHOTOMETRIC_CIELAB}}}), "convert it to RGB"},
      {tiff_of(1, 1, "abc", {{TIFFTAG_PHOTOMETRIC, {PHOTOMETRIC_MINISBLACK}}}), "has 3 channels"},
      {tiff_of(1, 1, "abc", {{TIFFTAG_SAMPLEFORMAT, {SAMPLEFORMAT_INT}}}), "signed or floating"},
      {tiff_of(1, 1, "abcde", {{TIFFTAG_BITSPERSAMPLE, {12}}}), "12 bits a sample"},
      {tiff_of(1, 1, "abc", {{TIFFTAG_SUBFILETYPE, {FILETYPE_REDUCEDIMAGE}}}), "a thumbnail"},
      {"....ftypheic", "HEIC"},
      {"<html>404</html>", "not a JPEG"},
      {"version https://git-lfs.github.com/spec/v1", "git lfs pull"},
      {"P6 20000 20000 255 ", "20000 x 20000 pixels is over the limit"},
      {"P6 0 5 255 ", "no pixels"},
      {"P6 99999999999999999999999 5 255 ", "header"}};
  for (const auto& refusal : cases) {
    EXPECT_THAT([&] { decode(refusal.first); }, throws_with<BadInput>("cat.jpg", refusal.second));
  }
}

TEST(Image, EachKindIsNamed) {
  std::vector<std::string_view> kinds;
  for (const std::string& file : one_of_each()) {
    kinds.push_back(image_kind(std::as_bytes(std::span(file))));
  }
  EXPECT_THAT(kinds, ElementsAre("JPEG", "progressive JPEG", "PNG", "WebP", "WebP", "TIFF", "BMP",
                                 "PNM", "PNM"));
}

TEST(Image, FilesAreKnownByExtensionOrContent) {
  const testing::TempDir folder;
  EXPECT_TRUE(is_image_file(folder.write("broken.JPeG", "")));
  EXPECT_TRUE(is_image_file(folder.write("no extension", as_png(gradient()))));
  EXPECT_FALSE(is_image_file(folder.write("Thumbs.db", "\xD0\xCF\x11\xE0")));
  EXPECT_FALSE(is_image_file(folder.write("cars.txt", "BMW\n")));
}

}  // namespace
}  // namespace lockstep::io
