#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/io/outputs.hpp"
#include "lockstep/run/model/model_classes.hpp"

#include "run/predict/image_files.hpp"

namespace lockstep::run {

inline constexpr const char* kPredictionsJson = "predictions.json";
inline constexpr const char* kPredictionsHdf5 = "predictions.h5";
/// The `content` that predictions.json begins with, and that predictions.h5 has as an attribute.
inline constexpr const char* kPredictions = "predictions";

/// `text` with each byte that is not UTF-8 spelt out, as `\xe9`.
std::string as_utf8(std::string_view text);

/// What is known of a job's predictions before any is made.
struct PredictionJob {
  std::string task;
  tasks::OutputKind output_kind = tasks::OutputKind::classes;
  std::string fingerprint;
  Classes classes;
  std::vector<ImageFile> images;
  std::vector<ImageFile> videos;
  std::vector<ImageFile> gallery;
  /// "file: fault".
  std::vector<std::string> skipped;
  bool pictures = true;
  /// A hash of all that decides the results: weights, classes, settings and images.
  std::string job;
};

/// The folder of `predict`. It knows what an earlier `predict` wrote there by content: each picture
/// carries a comment. Two jobs count as the same if their `PredictionJob::job` is equal.
class OutFolder {
 public:
  /// Touches nothing.
  explicit OutFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }
  /// Relative to the folder. `row` keeps images, or videos, of one name apart.
  static std::string picture_name(Index row, const ImageFile& image);

  /// Outputs that expect nothing yet, since the pictures' names depend on what is skipped.
  std::unique_ptr<io::Outputs> outputs() const;
  /// Throws BadInput if another's file is in the way of the subject's results or pictures.
  void expect(io::Outputs& outputs, const PredictionJob& subject) const;

  /// From any rank and thread.
  static void write_picture(const std::filesystem::path& file, const io::Image& picture);
  /// Makes a finished video known as one of `predict`.
  static void mark_video(const std::filesystem::path& file);

 private:
  std::filesystem::path path_;
};

}  // namespace lockstep::run
