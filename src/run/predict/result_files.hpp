#pragma once

#include <span>
#include <string>
#include <vector>

#include "lockstep/io/hdf5/columns.hpp"

#include "run/predict/out_folder.hpp"

namespace lockstep::run {

/// predictions.json and predictions.h5, which grow on the disk.
class ResultFiles {
 public:
  /// `folder` is one of drafts, which gets scratch files too. `subject` must outlive the object.
  ResultFiles(std::filesystem::path folder, const PredictionJob& subject);

  /// Appends the predictions for the next images.
  void add(std::span<const tasks::Prediction> predictions);
  /// fp32 [gallery, width].
  void add_gallery(std::span<const float> features);
  void finish();

  Index items() const { return items_; }

 private:
  void add_values(std::span<const tasks::Prediction> predictions);
  void add_items(std::span<const tasks::Prediction> predictions);

  std::filesystem::path folder_;
  const PredictionJob* subject_;
  io::AtomicFile json_;
  io::Hdf5Columns columns_;
  Index rows_ = 0;
  Index items_ = 0;
  Index points_ = 0;
};

}  // namespace lockstep::run
