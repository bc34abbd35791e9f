#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "run/predict/image_files.hpp"

namespace lockstep::run {

/// Both files begin with, or have an attribute, `content` of this value.
inline constexpr const char* kPredictions = "predictions";

/// `text` with each byte that is not UTF-8 spelt out, as `\xe9`.
std::string as_utf8(std::string_view text);

/// The folder of `predict`. It replaces only what an earlier `predict` wrote there, which it knows
/// by content: each picture carries a comment, so that even those of a killed job are known.
class OutFolder {
 public:
  explicit OutFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path json() const { return path_ / "predictions.json"; }
  std::filesystem::path hdf5() const { return path_ / "predictions.h5"; }
  /// Relative to the folder. `row` keeps images of one name apart.
  static std::string picture_name(Index row, const ImageFile& image);

  /// Whether `file` is a picture of an earlier `predict` into this folder.
  bool is_old_picture(const std::filesystem::path& file) const;
  /// Throws BadInput if another's file is in the way of the results, or of these images' pictures.
  void check(std::span<const ImageFile> pictured) const;
  /// Makes the folder, and removes earlier results.
  void clear() const;

  /// From any rank and thread.
  void write_picture(const std::string& name, const io::Image& picture) const;

 private:
  std::filesystem::path path_;
};

}  // namespace lockstep::run
