#include <algorithm>
#include <cmath>

#include "lockstep/base/error.hpp"
#include "lockstep/io/video.hpp"

#include "io/video/ffmpeg.hpp"

namespace lockstep::io {

class VideoWriter::State {
 public:
  State(const std::filesystem::path& file, const VideoFormat& format)
      : name_(file.string()), packet_(ffmpeg::own(LOCKSTEP_AV(av_packet_alloc)())) {
    open_encoder(format);
    AVFormatContext* container = nullptr;
    check(LOCKSTEP_AV(avformat_alloc_output_context2)(&container, nullptr, "mp4", nullptr));
    container_.reset(container);
    container_->flags |= AVFMT_FLAG_BITEXACT;
    stream_ = LOCKSTEP_AV(avformat_new_stream)(container, nullptr);
    if (stream_ == nullptr) throw std::bad_alloc();
    check(LOCKSTEP_AV(avcodec_parameters_from_context)(stream_->codecpar, encoder_.get()));
    stream_->time_base = encoder_->time_base;
    stream_->sample_aspect_ratio = encoder_->sample_aspect_ratio;
    check(LOCKSTEP_AV(avio_open)(&container->pb, ffmpeg::url_of(file).c_str(), AVIO_FLAG_WRITE));
    check(LOCKSTEP_AV(avformat_write_header)(container, nullptr));
  }

  void add(const Image& image, double seconds) {
    const auto rgb = ffmpeg::new_frame(encoder_->height, encoder_->width, AV_PIX_FMT_RGB24);
    std::fill_n(rgb->data[0], Index{rgb->height} * rgb->linesize[0], 0);
    for (Index y = 0; y < std::min<Index>(image.height, rgb->height); ++y) {
      std::copy_n(&image.pixels[y * image.width * kChannels],
                  std::min<Index>(image.width, rgb->width) * kChannels,
                  rgb->data[0] + y * rgb->linesize[0]);
    }
    const auto frame = ffmpeg::new_frame(rgb->height, rgb->width, encoder_->pix_fmt);
    frame->colorspace = encoder_->colorspace;
    frame->color_range = encoder_->color_range;
    frame->sample_aspect_ratio = encoder_->sample_aspect_ratio;
    ffmpeg::convert(*rgb, *frame);
    frame->pts = last_tick_ = std::max<Index>(std::llround(seconds * kTicks), last_tick_ + 1);
    encode(frame.get());
  }

  void finish() {
    encode(nullptr);
    check(LOCKSTEP_AV(av_write_trailer)(container_.get()));
    check(LOCKSTEP_AV(avio_closep)(&container_->pb));
  }

 private:
  /// In a second.
  static constexpr int kTicks = 90000;

  void check(int status) const {
    if (status < 0) throw Failure("cannot write {}: {}", name_, ffmpeg::describe(status));
  }

  void open_encoder(const VideoFormat& format) {
    constexpr int kLargestTerm = 30000;
    constexpr Index kBitsForAPixelASecond = 4;
    const AVCodec* codec = LOCKSTEP_AV(avcodec_find_encoder)(AV_CODEC_ID_H264);
    encoder_ = ffmpeg::own(LOCKSTEP_AV(avcodec_alloc_context3)(codec));
    AVCodecContext& encoder = *encoder_;
    encoder.height = static_cast<int>(round_up(format.height, 2));
    encoder.width = static_cast<int>(round_up(format.width, 2));
    encoder.sample_aspect_ratio = LOCKSTEP_AV(av_d2q)(format.pixel_aspect, kLargestTerm);
    encoder.framerate = LOCKSTEP_AV(av_d2q)(format.rate, kLargestTerm);
    encoder.time_base = {1, kTicks};
    encoder.pix_fmt = AV_PIX_FMT_YUV420P;
    encoder.colorspace = AVCOL_SPC_BT709;
    encoder.color_range = AVCOL_RANGE_MPEG;
    encoder.flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
    // Without reordering, frames of any lengths keep their times in every player.
    encoder.max_b_frames = 0;
    // Fixed, since the bytes depend on it.
    encoder.thread_count = 4;
    // For OpenH264. x264 goes by the options.
    encoder.bit_rate = format.height * format.width * kBitsForAPixelASecond;
    AVDictionary* options = nullptr;
    LOCKSTEP_AV(av_dict_parse_string)(&options, "preset=superfast,crf=23", "=", ",", 0);
    const int status = LOCKSTEP_AV(avcodec_open2)(&encoder, codec, &options);
    LOCKSTEP_AV(av_dict_free)(&options);
    if (status < 0) {
      throw Failure("FFmpeg cannot encode H.264 here ({}). To go without, add --no-pictures",
                    ffmpeg::describe(status));
    }
  }

  /// Null asks for what the encoder still holds.
  void encode(const AVFrame* frame) {
    check(LOCKSTEP_AV(avcodec_send_frame)(encoder_.get(), frame));
    while (true) {
      const int status = LOCKSTEP_AV(avcodec_receive_packet)(encoder_.get(), packet_.get());
      if (status == AVERROR(EAGAIN) || status == AVERROR_EOF) return;
      check(status);
      // It counts only for the last frame, which would else be left out.
      packet_->duration = std::llround(kTicks / av_q2d(encoder_->framerate));
      LOCKSTEP_AV(av_packet_rescale_ts)(packet_.get(), encoder_->time_base, stream_->time_base);
      check(LOCKSTEP_AV(av_interleaved_write_frame)(container_.get(), packet_.get()));
    }
  }

  std::string name_;
  ffmpeg::Owned<AVPacket> packet_;
  ffmpeg::Owned<AVCodecContext> encoder_;
  ffmpeg::Owned<AVFormatContext> container_;
  AVStream* stream_ = nullptr;
  Index last_tick_ = -1;
};

VideoWriter::VideoWriter(const std::filesystem::path& file, const VideoFormat& format)
    : state_(std::make_unique<State>(file, format)) {}
VideoWriter::~VideoWriter() = default;

void VideoWriter::add(const Image& image, double seconds) {
  state_->add(image, seconds);
}

void VideoWriter::finish() {
  state_->finish();
}

}  // namespace lockstep::io
