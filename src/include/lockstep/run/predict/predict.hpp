#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "lockstep/run/job.hpp"
#include "lockstep/tasks/tiles.hpp"

namespace lockstep::run {

/// What to look for in each image.
struct Search {
  /// Items with a lower score are left out. By default 0.25 for boxes, and otherwise none is.
  std::optional<double> min_score;
  /// The most items for an image. By default 5 classes, 10 matches, or all boxes or polygons.
  std::optional<Index> top;
  /// None to show the model only the whole image.
  std::optional<tasks::Tiling> tiling;
};

struct PredictOptions {
  /// A run, a checkpoint, or a recipe with `model.weights`.
  std::filesystem::path model;
  /// Image and video files, and folders that hold some at any depth.
  std::vector<std::filesystem::path> inputs;
  /// Files and folders of images to match each image against, for a model that gives features.
  std::vector<std::filesystem::path> gallery;
  std::filesystem::path out;
  Search search;
  bool pictures = true;
};

/// Collective. Writes predictions.json, predictions.h5 and pictures/ in `options.out`.
void predict(const Job& job, const PredictOptions& options);

}  // namespace lockstep::run
