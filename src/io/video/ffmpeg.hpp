#pragma once

#include <filesystem>
#include <memory>
#include <string>

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libswscale/swscale.h>
}

#include "lockstep/base/shape.hpp"

// FFmpeg is not linked: it brings a hundred libraries along, which every command would wait for.
// So each of its functions is looked up when it is first called, with the type in its header.

#define LOCKSTEP_AV(function)                                                             \
  ([] {                                                                                   \
    static const auto looked_up =                                                         \
        reinterpret_cast<decltype(&(function))>(::lockstep::io::ffmpeg::find(#function)); \
    return looked_up;                                                                     \
  }())

namespace lockstep::io::ffmpeg {

/// Loads the libraries if need be. Throws Failure.
void* find(const char* function);

struct Free {
  void operator()(AVFrame* frame) const;
  void operator()(AVPacket* packet) const;
  void operator()(AVCodecContext* codec) const;
  void operator()(SwsContext* scaler) const;
  /// With its file, for reading or writing.
  void operator()(AVFormatContext* container) const;
};
template <class T>
using Owned = std::unique_ptr<T, Free>;

/// Throws std::bad_alloc for null.
template <class T>
Owned<T> own(T* allocated) {
  if (allocated == nullptr) throw std::bad_alloc();
  return Owned<T>(allocated);
}

std::string describe(int error);
/// What FFmpeg takes for this file, even if its name looks like an address.
std::string url_of(const std::filesystem::path& file);

/// With room for its pixels, whose rows are aligned as the converters need.
Owned<AVFrame> new_frame(Index height, Index width, AVPixelFormat format);
/// Fills `target` from `source`. One of them is RGB, and the other states its colour space.
void convert(const AVFrame& source, AVFrame& target);

}  // namespace lockstep::io::ffmpeg
