#pragma once

#include <span>
#include <string>
#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/data/image/warp.hpp"
#include "lockstep/tasks/evaluator.hpp"

#include "tasks/analysis/comparison.hpp"
#include "tasks/detect/nms.hpp"
#include "tasks/detect/scoring.hpp"
#include "tasks/images.hpp"

namespace lockstep::tasks::detect {

/// The output of the prediction graph.
inline constexpr const char* kCandidates = "candidates";
/// Small, since one image's candidates can take 8 MB.
inline constexpr ChunkShape kChunk{.samples = 16, .lanes = 8};
/// As in Darknet.
inline constexpr std::uint8_t kLetterboxGrey = 128;

/// All that lies between an image and the model, and between the model and detections.
class Viewer {
 public:
  /// `keep` stands in for an `nms.keep` that is not set.
  Viewer(const config::Recipe& recipe, Index classes, Index keep = kMostBoxes);

  /// Spares NMS the work on boxes that score less than `min_score`, or are not the `most` best.
  void narrow(float min_score, Index most);

  /// Leaves out the model's classes after the first `count`.
  void keep_classes(Index count) { nms_.first_classes = count; }

  data::ImageSize size() const { return size_; }
  Index most_detections() const { return nms_.keep; }
  /// Every detection scores more.
  float least_score() const;

  /// `pixels` is [height, width, 3] of `size`.
  void draw(const io::Image& image, std::span<std::uint8_t> pixels) const;
  /// For chunks of kChunk. This and `images` must outlive it.
  ImagesFeed feed(const Images& images) const;
  /// From the model's output for an image of that size.
  std::vector<Detection> detections(std::span<const float> candidates, data::ImageSize image) const;

 private:
  Framing framing(data::ImageSize image) const;

  Index classes_;
  data::ImageSize size_;
  bool letterbox_;
  data::Filter filter_;
  NmsOptions nms_;
};

/// The detections that have a score, which are the ones that evaluation counts.
std::vector<PredictedItem> items_of(std::span<const Detection> detections);

/// To a thousandth of a pixel, so that the results file is short and holds just what was scored.
Found rounded(const Detection& detection);

/// Matches as AP50 does. `found` come best first.
analysis::Comparison compare_boxes(const data::Annotation& image, std::vector<PredictedItem> found);

/// Collective. Scores "val", and fills the evaluator's details on rank 0. A
/// figure that the data leaves undefined, such as AP_small without small objects, is left out.
/// The model's classes start with the dataset's.
Metrics evaluate_detector(Evaluator& evaluator, const config::Recipe& recipe,
                          const data::Dataset& dataset, Index model_classes);

}  // namespace lockstep::tasks::detect
