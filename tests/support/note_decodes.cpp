// With LD_PRELOAD, adds a byte to the file `decodes` whenever libjpeg begins on an image's pixels.

#include <fstream>

#include <dlfcn.h>

extern "C" int jpeg_start_decompress(void* decoder) {
  static const auto real =
      reinterpret_cast<decltype(&jpeg_start_decompress)>(dlsym(RTLD_NEXT, "jpeg_start_decompress"));
  std::ofstream("decodes", std::ios::app) << '.';
  return real(decoder);
}
