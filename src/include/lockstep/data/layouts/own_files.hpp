#pragma once

#include <filesystem>
#include <string_view>

// What Lockstep itself has written, which is never data. It is known file by file, since an --out
// may be a folder that holds the user's files too.

namespace lockstep::data {

/// The JPEG comment in each picture of `predict`, and its place: after the JFIF header.
inline constexpr std::string_view kPictureMark{"\xFF\xFE\x00\x12lockstep predict", 20};
inline constexpr std::size_t kPictureMarkOffset = 20;
/// The box of padding that ends each MP4 file of `predict`.
inline constexpr std::string_view kVideoMark{"\0\0\0\030freelockstep predict", 24};
/// The least number of digits with which the name of a picture of `predict` begins.
inline constexpr std::size_t kPictureRowDigits = 6;

/// How a page of `inspect` begins.
inline constexpr std::string_view kDatasetPageMark = "<!DOCTYPE html>\n<!-- Lockstep dataset -->\n";

/// A JPEG file or a video.
bool is_predicted_picture(const std::filesystem::path& file);
bool is_predictions_json(const std::filesystem::path& file);

/// A file of `predict`, `eval`, `pack`, `inspect`, `prune` or a run. Only one with such a name is
/// opened.
bool is_own_file(const std::filesystem::path& file);
/// Whether `folder` holds Lockstep's own files, at any depth, and no others but litter.
bool is_own_folder(const std::filesystem::path& folder);

}  // namespace lockstep::data
