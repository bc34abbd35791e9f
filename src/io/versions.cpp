#include "lockstep/io/versions.hpp"

#include <algorithm>
#include <cstdio>

#include <fmt/format.h>
#include <jpeglib.h>
#include <png.h>
#include <tiffio.h>
#include <webp/decode.h>

#include "io/hdf5/library.hpp"

namespace lockstep::io {

std::map<std::string, std::string> library_versions() {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  const auto held = hdf5::lock();
  H5get_libversion(&major, &minor, &release);
  // libjpeg cannot be asked, so this is the version that the build saw.
#ifdef LIBJPEG_TURBO_VERSION_NUMBER
  constexpr int kTurbo = LIBJPEG_TURBO_VERSION_NUMBER;
  const auto jpeg =
      fmt::format("turbo {}.{}.{}", kTurbo / 1'000'000, kTurbo / 1000 % 1000, kTurbo % 1000);
#else
  const auto jpeg = std::to_string(JPEG_LIB_VERSION);
#endif
  const int webp = WebPGetDecoderVersion();
  std::string tiff = TIFFGetVersion();  // "LIBTIFF, Version 4.5.0", and lines of copyright.
  tiff.resize(std::min(tiff.find('\n'), tiff.size()));
  return {{"HDF5", fmt::format("{}.{}.{}", major, minor, release)},
          {"libjpeg", jpeg},
          {"libpng", png_get_libpng_ver(nullptr)},
          {"libtiff", tiff.substr(tiff.rfind(' ') + 1)},
          {"libwebp", fmt::format("{}.{}.{}", webp / 65536, webp / 256 % 256, webp % 256)}};
}

}  // namespace lockstep::io
