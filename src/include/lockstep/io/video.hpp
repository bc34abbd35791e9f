#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include "lockstep/io/image.hpp"

// Video files, through FFmpeg's libraries. Those are loaded on first use, which throws Failure if
// they are missing.

struct AVFrame;

namespace lockstep::io {

/// By its name's ending.
bool is_video_file(const std::filesystem::path& file);

/// Of the upright frames.
struct VideoFormat {
  Index height = 0;
  Index width = 0;
  /// A pixel's width over its height.
  double pixel_aspect = 1;
  /// Frames a second. Each frame has its own time, so this is only their usual pace.
  double rate = 25;
};

/// A decoded frame, still in the video's own colours.
class VideoFrame {
 public:
  /// Since the first frame.
  double seconds() const { return seconds_; }
  /// Upright, and of the video's size even if this frame has another. Thread-safe.
  Image image() const;

 private:
  friend class VideoReader;

  std::shared_ptr<AVFrame> frame_;
  double seconds_ = 0;
  /// Before it is turned.
  Index height_ = 0;
  Index width_ = 0;
  std::uint32_t orientation_ = 1;
};

/// Reads one file and nothing that it may refer to, so playlists and addresses are refused. Each
/// BadInput begins with the file's name.
class VideoReader {
 public:
  /// Throws BadInput if the file has no video that can be decoded.
  explicit VideoReader(const std::filesystem::path& file);
  ~VideoReader();
  VideoReader(const VideoReader&) = delete;
  VideoReader& operator=(const VideoReader&) = delete;

  const VideoFormat& format() const;
  /// The share of the file that has been read.
  double progress() const;

  /// In the order in which they are shown; none at the end. Throws BadInput at damage, and goes on
  /// after it when it is called again.
  std::optional<VideoFrame> next();
  /// Reads the rest without decoding it. Throws BadInput if the file is cut short.
  void skip_to_end();

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Writes H.264 in MP4. Equal frames give equal bytes. Errors are Failures.
class VideoWriter {
 public:
  /// An odd side gains a line, since players want even ones.
  VideoWriter(const std::filesystem::path& file, const VideoFormat& format);
  ~VideoWriter();
  VideoWriter(const VideoWriter&) = delete;
  VideoWriter& operator=(const VideoWriter&) = delete;

  /// Puts `image` at the top left of a black frame that is shown at `seconds`.
  void add(const Image& image, double seconds);
  void finish();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep::io
