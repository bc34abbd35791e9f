#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "run/predict/image_files.hpp"
#include "run/predict/ready_model.hpp"

// A gallery's features are kept between jobs, for each chunk of images that ran together. A chunk's
// key covers all that decides its bits, so that reuse cannot change a result.

namespace lockstep::run {

/// The features of each chunk, row after row, by its key.
using KeptFeatures = std::map<std::string, std::vector<float>>;

/// The file in the user's cache for this model and gallery, as the command names them. Features of
/// retrained weights or of changed images so take the place of the old ones.
std::filesystem::path gallery_cache_file(const PredictOptions& options);

/// One for each of the model's chunks of `gallery`.
std::vector<std::string> chunk_keys(const ReadyModel& model, std::span<const ImageFile> gallery);

/// None if the file is missing or damaged.
KeptFeatures read_kept_features(const std::filesystem::path& file);
/// Also removes the files of galleries that have long been unused. Warns if it cannot write.
void keep_features(const std::filesystem::path& file, const KeptFeatures& features, Log& log);

}  // namespace lockstep::run
