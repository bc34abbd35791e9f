#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <variant>
#include <vector>

#include "run/predict/image_files.hpp"
#include "run/predict/ready_model.hpp"

namespace lockstep::run {

/// 8-bit RGB, [height, width, 3], which the caller owns.
struct PixelView {
  data::ImageSize size;
  std::span<const std::uint8_t> pixels;
};

/// An image file, a folder of them, or an image itself.
using ImageInput = std::variant<std::filesystem::path, PixelView>;

struct PredictedImage {
  /// Its path is empty for a PixelView.
  ImageFile image;
  tasks::Prediction prediction;
};

/// What `predict` would write of these images, for a program that holds the model. It writes
/// nothing. Throws BadInput for a path without images, where `predict` passes over it.
std::vector<PredictedImage> predict_in_memory(const Job& job, const ReadyModel& model,
                                              std::span<const ImageInput> inputs,
                                              const Search& search);

}  // namespace lockstep::run
