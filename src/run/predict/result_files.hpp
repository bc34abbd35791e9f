#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/folders.hpp"
#include "io/hdf5/columns.hpp"
#include "run/model_classes.hpp"
#include "run/predict/out_folder.hpp"

namespace lockstep::run {

/// What is known of a job's predictions before any is made.
struct Subject {
  std::string task;
  tasks::Finds finds = tasks::Finds::classes;
  std::string fingerprint;
  Classes classes;
  std::vector<ImageFile> images;
  std::vector<ImageFile> gallery;
  /// "file: fault".
  std::vector<std::string> skipped;
  bool pictures = true;
};

/// predictions.json and predictions.h5, which grow on the disk and get their names when complete.
class ResultFiles {
 public:
  /// The arguments must outlive it.
  ResultFiles(const OutFolder& out, const Subject& subject);

  /// Those of the next images.
  void add(std::span<const tasks::Prediction> predictions);
  /// fp32 [gallery, width].
  void add_gallery(std::span<const float> features);
  void finish();

  Index findings() const { return findings_; }

 private:
  void add_values(std::span<const tasks::Prediction> predictions);
  void add_findings(std::span<const tasks::Prediction> predictions);

  const OutFolder* out_;
  const Subject* subject_;
  data::WorkFolder scratch_;
  io::AtomicFile json_;
  io::Hdf5Columns columns_;
  Index rows_ = 0;
  Index findings_ = 0;
  Index points_ = 0;
};

}  // namespace lockstep::run
