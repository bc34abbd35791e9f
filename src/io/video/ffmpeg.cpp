#include "io/video/ffmpeg.hpp"

#include <array>

#include <dlfcn.h>

#include "lockstep/base/error.hpp"

namespace lockstep::io::ffmpeg {
namespace {

void* open_library(const char* name) {
  void* library = ::dlopen(name, RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    throw Failure("videos need FFmpeg's libraries, in the version that Lockstep was built with: {}",
                  ::dlerror());  // NOLINT(concurrency-mt-unsafe): each thread has its own.
  }
  return library;
}

/// libavformat brings libavcodec and libavutil.
std::array<void*, 2> open_libraries() {
  const std::array libraries{
      open_library("libavformat.so." AV_STRINGIFY(LIBAVFORMAT_VERSION_MAJOR)),
      open_library("libswscale.so." AV_STRINGIFY(LIBSWSCALE_VERSION_MAJOR))};
  reinterpret_cast<decltype(&av_log_set_level)>(::dlsym(libraries[0], "av_log_set_level"))(
      AV_LOG_QUIET);
  return libraries;
}

}  // namespace

void* find(const char* function) {
  static const std::array libraries = open_libraries();
  for (void* library : libraries) {
    if (void* address = ::dlsym(library, function)) return address;
  }
  throw Failure("FFmpeg's libraries lack {}", function);
}

void Free::operator()(AVFrame* frame) const {
  LOCKSTEP_AV(av_frame_free)(&frame);
}

void Free::operator()(AVPacket* packet) const {
  LOCKSTEP_AV(av_packet_free)(&packet);
}

void Free::operator()(AVCodecContext* codec) const {
  LOCKSTEP_AV(avcodec_free_context)(&codec);
}

void Free::operator()(SwsContext* scaler) const {
  LOCKSTEP_AV(sws_freeContext)(scaler);
}

void Free::operator()(AVFormatContext* container) const {
  if (container->iformat != nullptr) return LOCKSTEP_AV(avformat_close_input)(&container);
  LOCKSTEP_AV(avio_closep)(&container->pb);
  LOCKSTEP_AV(avformat_free_context)(container);
}

std::string describe(int error) {
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  LOCKSTEP_AV(av_strerror)(error, text.data(), text.size());
  return text.data();
}

std::string url_of(const std::filesystem::path& file) {
  return "file:" + file.string();
}

Owned<AVFrame> new_frame(Index height, Index width, AVPixelFormat format) {
  Owned<AVFrame> frame = own(LOCKSTEP_AV(av_frame_alloc)());
  frame->height = static_cast<int>(height);
  frame->width = static_cast<int>(width);
  frame->format = format;
  if (LOCKSTEP_AV(av_frame_get_buffer)(frame.get(), 0) < 0) throw std::bad_alloc();
  return frame;
}

void convert(const AVFrame& source, AVFrame& target) {
  constexpr int kUnchanged = 65536;
  constexpr int kFlags = SWS_BILINEAR | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INT | SWS_BITEXACT;
  const Owned<SwsContext> scaler(LOCKSTEP_AV(sws_getContext)(
      source.width, source.height, static_cast<AVPixelFormat>(source.format), target.width,
      target.height, static_cast<AVPixelFormat>(target.format), kFlags, nullptr, nullptr, nullptr));
  if (!scaler) throw Failure("FFmpeg cannot convert a video's pixels");
  const AVFrame& coded = target.format == AV_PIX_FMT_RGB24 ? source : target;
  const int* matrix = LOCKSTEP_AV(sws_getCoefficients)(coded.colorspace);
  const int full_range = coded.color_range == AVCOL_RANGE_JPEG ? 1 : 0;
  LOCKSTEP_AV(sws_setColorspaceDetails)
  (scaler.get(), matrix, full_range, matrix, full_range, 0, kUnchanged, kUnchanged);
  LOCKSTEP_AV(sws_scale)
  (scaler.get(), source.data, source.linesize, 0, source.height, target.data, target.linesize);
}

}  // namespace lockstep::io::ffmpeg
