#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "run/predict/ready_model.hpp"
#include "run/predict/result_files.hpp"

// The ways of a job from checked files to results. All functions are collective.

namespace lockstep::run {

struct Predicting {
  const Job* job = nullptr;
  const ReadyModel* model = nullptr;
  Selection selection;
  /// Files that turn out to be unreadable move from its lists to `skipped`.
  PredictionJob* subject = nullptr;
  /// The folder that pictures are written in.
  std::filesystem::path drafts;
  /// Null except on rank 0.
  ResultFiles* results = nullptr;

  int threads() const { return model->hardware().threads; }
  /// Removes those of `files` that have a fault, or throws BadInput.
  void skip_unreadable(std::vector<ImageFile>& files, bool has_other_input = false) const;
};

/// One pass of the model over image files, which the ranks share. Each file is decoded once.
struct FilePass {
  /// For the progress bar.
  std::string activity;
  /// The most files for a rank to have in hand.
  Index most = 512;
  /// Is shown each image that this rank decodes, on any thread.
  std::function<void(Index row, const io::Image&)> on_decoded;
  /// Gets the predictions that this rank makes, on any thread. May be null.
  std::function<void(Index row, const tasks::Prediction&)> on_predicted;
  /// Gets all predictions, on every rank and in order.
  std::function<void(Index row, const tasks::Prediction&)> take;
};

/// Throws BadInput at the first file whose pixels are damaged. If the job skips those, such a file
/// gets a fault instead, and `pass` hears nothing of it.
void run_pass(const Predicting& predicting, std::vector<ImageFile>& files, const FilePass& pass);

void predict_images(const Predicting& predicting);
void predict_videos(const Predicting& predicting);
/// Seeks each image's best matches in the gallery, whose features are kept in the file `cache`.
void match_images(const Predicting& predicting, const std::filesystem::path& cache);

}  // namespace lockstep::run
