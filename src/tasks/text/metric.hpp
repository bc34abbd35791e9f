#pragma once

#include <vector>

#include "lockstep/tasks/task.hpp"

#include "tasks/analysis/comparison.hpp"
#include "tasks/text/detection.hpp"

namespace lockstep::tasks::text {

/// The counts of the ICDAR 2015 protocol. Only valid polygons that are cared for count.
struct Tally {
  Index matches = 0;
  Index truths = 0;
  Index detections = 0;

  Tally& operator+=(const Tally& other);
  friend bool operator==(const Tally&, const Tally&) = default;

  /// "precision", "recall" and "hmean".
  Metrics metrics() const;
};

/// For one image.
Tally match(const std::vector<Region>& truths, const std::vector<Detection>& detections);

/// As `match`, but that a word goes to the best of the detections that could have it.
analysis::Comparison compare_words(const data::Annotation& image, std::vector<PredictedItem> found);

}  // namespace lockstep::tasks::text
