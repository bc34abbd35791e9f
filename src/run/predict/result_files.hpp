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

  /// Appends the prediction for the next image. All images come before any video.
  void add_image(const ImageFile& image, const tasks::Prediction& prediction);
  void begin_video(const ImageFile& video);
  /// Appends the prediction for the next frame of that video, which is shown at `seconds`.
  void add_frame(double seconds, const tasks::Prediction& prediction);
  /// fp32 [gallery, width].
  void add_gallery(std::span<const float> features);
  /// By now `subject` must list just the files that have been added.
  void finish();

  Index frames() const { return frames_.rows; }
  Index items() const { return images_.items + frames_.items; }

 private:
  /// The datasets of the images, or those of the frames.
  struct Table {
    /// The groups of the rows and of their items.
    std::string group;
    std::string found;
    Index rows = 0;
    Index items = 0;
    Index points = 0;
  };

  template <class T>
  void append_number(const std::string& name, T number) {
    columns_.append<T>(name, {&number, 1});
  }
  void begin_table(Table& table);
  void add_row(Table& table, const tasks::Prediction& prediction);
  void add_items(Table& table, std::span<const tasks::PredictedItem> items);

  std::filesystem::path folder_;
  const PredictionJob* subject_;
  io::AtomicFile json_;
  io::Hdf5Columns columns_;
  Table images_{"images", "found"};
  Table frames_{"frames", "frames/found"};
  /// The first row in `frames_` of each video so far.
  std::vector<Index> video_offsets_;
};

}  // namespace lockstep::run
