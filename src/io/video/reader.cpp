#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "lockstep/base/activity.hpp"
#include "lockstep/base/error.hpp"
#include "lockstep/base/numbers.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/outputs.hpp"
#include "lockstep/io/video.hpp"

#include "io/image_formats.hpp"
#include "io/video/ffmpeg.hpp"

namespace lockstep::io {
namespace {

namespace fs = std::filesystem;
using ffmpeg::own;
using ffmpeg::Owned;

/// FFmpeg's names of the containers that hold their frames themselves.
constexpr const char* kContainers = "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf,h264,hevc";

Owned<AVFormatContext> open_container(const fs::path& file) {
  if (InputFile(file).size() == 0) throw BadInput("{}: the file is empty", file.string());
  AVDictionary* options = nullptr;
  LOCKSTEP_AV(av_dict_set)(&options, "protocol_whitelist", "file", 0);
  LOCKSTEP_AV(av_dict_set)(&options, "format_whitelist", kContainers, 0);
  AVFormatContext* opened = nullptr;
  const int status =
      LOCKSTEP_AV(avformat_open_input)(&opened, ffmpeg::url_of(file).c_str(), nullptr, &options);
  LOCKSTEP_AV(av_dict_free)(&options);
  Owned<AVFormatContext> container(opened);
  if (status >= 0 && LOCKSTEP_AV(avformat_find_stream_info)(opened, nullptr) >= 0) return container;
  if (has_text(file, "version https://git-lfs")) {
    throw BadInput("{}: a Git LFS pointer, not the video; run `git lfs pull`", file.string());
  }
  throw BadInput("{}: {}", file.string(),
                 has_text(file, "ftyp", 4)
                     ? "the video has no index, as when it is truncated or still being recorded"
                     : "not a video file of a kind that is read, such as MP4, MOV, MKV or AVI");
}

/// Null if the stream has none.
const std::uint8_t* display_matrix(const AVStream& stream) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
  const AVPacketSideData* found = LOCKSTEP_AV(av_packet_side_data_get)(
      stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data,
      AV_PKT_DATA_DISPLAYMATRIX);
  return found != nullptr ? found->data : nullptr;
#else
  return LOCKSTEP_AV(av_stream_get_side_data)(&stream, AV_PKT_DATA_DISPLAYMATRIX, nullptr);
#endif
}

/// As EXIF numbers it. The matrix shows a pixel (x, y) at (a x + c y, b x + d y).
std::uint32_t orientation_of(const AVStream& stream) {
  const std::uint8_t* bytes = display_matrix(stream);
  if (bytes == nullptr) return 1;
  std::array<std::int32_t, 5> matrix{};
  std::memcpy(matrix.data(), bytes, sizeof(matrix));
  const auto [a, b, unused, c, d] = matrix;
  if (std::abs(real(a)) >= std::abs(real(b))) {
    if (a < 0) return d < 0 ? 3 : 2;
    return d < 0 ? 4 : 1;
  }
  if (c < 0) return b < 0 ? 7 : 6;
  return b < 0 ? 8 : 5;
}

}  // namespace

bool is_video_file(const fs::path& file) {
  constexpr std::array<std::string_view, 18> kEndings{
      ".mp4", ".m4v",  ".mov", ".3gp", ".mkv", ".webm", ".avi", ".mts",  ".m2ts",
      ".mpg", ".mpeg", ".wmv", ".asf", ".flv", ".ogv",  ".mxf", ".h264", ".h265"};
  constexpr std::size_t kTransportPacket = 188;
  const std::string ending = lower_case(file.extension());
  // TypeScript has this ending too. Each packet of a transport stream begins with a G.
  if (ending == ".ts") return has_text(file, "G") && has_text(file, "G", kTransportPacket);
  return std::ranges::count(kEndings, ending) > 0;
}

Image VideoFrame::image() const {
  Image image = blank_image(height_, width_);
  const Owned<AVFrame> rgb = ffmpeg::new_frame(height_, width_, AV_PIX_FMT_RGB24);
  ffmpeg::convert(*frame_, *rgb);
  const Index row = width_ * kChannels;
  for (Index y = 0; y < height_; ++y) {
    std::copy_n(rgb->data[0] + y * rgb->linesize[0], row, &image.pixels[y * row]);
  }
  return upright(std::move(image), orientation_);
}

class VideoReader::State {
 public:
  explicit State(const fs::path& file)
      : name_(file.string()),
        container_(open_container(file)),
        packet_(own(LOCKSTEP_AV(av_packet_alloc)())) {
    const int index =
        LOCKSTEP_AV(av_find_best_stream)(container_.get(), AVMEDIA_TYPE_VIDEO, -1, -1, nullptr, 0);
    if (index >= 0) stream_ = container_->streams[index];
    // A sound file's cover counts as a stream of video.
    if (stream_ == nullptr || (stream_->disposition & AV_DISPOSITION_ATTACHED_PIC) != 0 ||
        std::min(stream_->codecpar->height, stream_->codecpar->width) <= 0) {
      throw BadInput("{}: the file has no frames", name_);
    }
    describe_frames();
    open_decoder();
  }

  const VideoFormat& format() const { return format_; }

  double progress() const {
    const Index size = std::max<Index>(LOCKSTEP_AV(avio_size)(container_->pb), 1);
    return std::clamp(real(container_->pb->pos) / real(size), 0.0, 1.0);
  }

  std::optional<VideoFrame> next() {
    Owned<AVFrame> frame = own(LOCKSTEP_AV(av_frame_alloc)());
    while (true) {
      const int status = LOCKSTEP_AV(avcodec_receive_frame)(decoder_.get(), frame.get());
      if (status == AVERROR_EOF) break;
      if (status == AVERROR(EAGAIN)) {
        feed();
      } else if (status < 0 || frame->decode_error_flags != 0 ||
                 (frame->flags & AV_FRAME_FLAG_CORRUPT) != 0) {
        report_damage();
      } else {
        return timed(std::move(frame));
      }
    }
    if (std::exchange(has_ended_, true)) return std::nullopt;
    require_whole();
    if (!seconds_) throw BadInput("{}: none of its frames can be decoded", name_);
    return std::nullopt;
  }

  void skip_to_end() {
    while (read_packet()) note_progress();
    require_whole();
  }

 private:
  void describe_frames() {
    const AVCodecParameters& coded = *stream_->codecpar;
    if (Index{coded.height} * coded.width > kMaxImagePixels) {
      throw BadInput("{}: {} x {} pixels is over the limit of {}; scale it down", name_,
                     coded.width, coded.height, kMaxImagePixels);
    }
    model_.height_ = format_.height = coded.height;
    model_.width_ = format_.width = coded.width;
    model_.orientation_ = orientation_of(*stream_);
    const AVRational aspect =
        LOCKSTEP_AV(av_guess_sample_aspect_ratio)(container_.get(), stream_, nullptr);
    if (aspect.num > 0) format_.pixel_aspect = av_q2d(aspect);
    for (const AVRational rate : {stream_->r_frame_rate, stream_->avg_frame_rate}) {
      if (rate.num > 0 && rate.den > 0) format_.rate = av_q2d(rate);
    }
    constexpr std::uint32_t kFirstTransposed = 5;
    if (model_.orientation_ < kFirstTransposed) return;
    std::swap(format_.height, format_.width);
    format_.pixel_aspect = 1 / format_.pixel_aspect;
  }

  void open_decoder() {
    const AVCodecID id = stream_->codecpar->codec_id;
    const AVCodec* codec = LOCKSTEP_AV(avcodec_find_decoder)(id);
    decoder_ = own(LOCKSTEP_AV(avcodec_alloc_context3)(codec));
    const int status =
        LOCKSTEP_AV(avcodec_parameters_to_context)(decoder_.get(), stream_->codecpar);
    decoder_->pkt_timebase = stream_->time_base;
    decoder_->max_pixels = kMaxImagePixels;
    // With more, what a decoder makes of damage depends on timing.
    decoder_->thread_count = 1;
    decoder_->err_recognition = AV_EF_EXPLODE;
    if (status < 0 || LOCKSTEP_AV(avcodec_open2)(decoder_.get(), codec, nullptr) < 0) {
      throw BadInput("{}: FFmpeg cannot decode its {} video; convert it to H.264", name_,
                     LOCKSTEP_AV(avcodec_get_name)(id));
    }
  }

  /// Of any stream. False once there is none.
  bool read_packet() {
    LOCKSTEP_AV(av_packet_unref)(packet_.get());
    const int status = LOCKSTEP_AV(av_read_frame)(container_.get(), packet_.get());
    if (status < 0) {
      is_cut_ = is_cut_ || status != AVERROR_EOF;
      return false;
    }
    // A packet that the end of the file cuts short is marked so.
    is_cut_ = (packet_->flags & AV_PKT_FLAG_CORRUPT) != 0;
    const std::int64_t start = std::max(packet_->pts, packet_->dts);
    if (start == AV_NOPTS_VALUE) return true;
    const double end = (real(start) + real(packet_->duration)) *
                       av_q2d(container_->streams[packet_->stream_index]->time_base);
    if (reached_) longest_step_ = std::max(longest_step_, end - *reached_);
    reached_ = std::max(reached_.value_or(end), end);
    return true;
  }

  /// Some containers just end where they are cut, and only their stated length gives that away.
  void require_whole() const {
    constexpr double kSlackSeconds = 1;
    const bool is_short =
        reached_ && container_->duration_estimation_method == AVFMT_DURATION_FROM_STREAM &&
        *reached_ + longest_step_ + kSlackSeconds < real(container_->duration) / AV_TIME_BASE;
    if (is_cut_ || is_short) throw BadInput("{}: the video is truncated", name_);
  }

  /// Gives the decoder its next packet, or tells it of the end.
  void feed() {
    bool has_more = read_packet();
    while (has_more && (packet_->stream_index != stream_->index || packet_->size == 0)) {
      has_more = read_packet();
    }
    has_key_frame_ = has_key_frame_ || (packet_->flags & AV_PKT_FLAG_KEY) != 0;
    if (LOCKSTEP_AV(avcodec_send_packet)(decoder_.get(), has_more ? packet_.get() : nullptr) < 0) {
      report_damage();
    }
  }

  void report_damage() const {
    // A recording of a live stream begins with frames that depend on earlier ones.
    if (!has_key_frame_ && !seconds_) return;
    throw BadInput("{}: the video is damaged after {:.2f} s", name_, seconds_.value_or(0));
  }

  VideoFrame timed(Owned<AVFrame> decoded) {
    constexpr double kMicroseconds = 1e6;
    double seconds = seconds_ ? *seconds_ + 1 / format_.rate : 0;
    if (decoded->best_effort_timestamp != AV_NOPTS_VALUE) {
      const double stated = real(decoded->best_effort_timestamp) * av_q2d(stream_->time_base);
      // Where recordings were joined, the clock starts again.
      if (!seconds_ || stated - origin_ <= *seconds_) origin_ = stated - seconds;
      seconds = stated - origin_;
    }
    seconds_ = seconds;
    VideoFrame frame = model_;
    frame.frame_ = std::move(decoded);
    frame.seconds_ = std::round(seconds * kMicroseconds) / kMicroseconds;
    return frame;
  }

  std::string name_;
  Owned<AVFormatContext> container_;
  Owned<AVPacket> packet_;
  AVStream* stream_ = nullptr;
  Owned<AVCodecContext> decoder_;
  VideoFormat format_;
  /// What all frames have in common.
  VideoFrame model_;

  /// The time of the last frame, and that of the first by the stream's clock.
  std::optional<double> seconds_;
  double origin_ = 0;
  /// Where the packets of all streams have ended so far, and the most that one added to that.
  std::optional<double> reached_;
  double longest_step_ = 0;
  bool has_key_frame_ = false;
  bool is_cut_ = false;
  bool has_ended_ = false;
};

VideoReader::VideoReader(const fs::path& file) : state_(std::make_unique<State>(file)) {}
VideoReader::~VideoReader() = default;

const VideoFormat& VideoReader::format() const {
  return state_->format();
}

double VideoReader::progress() const {
  return state_->progress();
}

std::optional<VideoFrame> VideoReader::next() {
  return state_->next();
}

void VideoReader::skip_to_end() {
  state_->skip_to_end();
}

}  // namespace lockstep::io
