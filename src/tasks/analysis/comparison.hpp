#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lockstep/tasks/illustrator.hpp"
#include "lockstep/tasks/pictures/drawings.hpp"

#include "tasks/analysis/ledger.hpp"
#include "tasks/analysis/thresholds.hpp"

// For tasks that find things at places: boxes, and words.

namespace lockstep::tasks::analysis {

/// One image's labelled objects, and what a model found in it.
class Comparison {
 public:
  struct Truth {
    std::int32_t label = 0;
    std::vector<data::Point> outline;
    /// If not, it need not be found, and a prediction of it is neither right nor wrong.
    bool counts = true;
    /// Whether any number of predictions may match it.
    bool crowd = false;
  };

  static constexpr Index kNeither = -1;
  /// With the numbers of its truth and of its prediction.
  struct Outcome {
    Verdict verdict = Verdict::right;
    Index truth = kNeither;
    Index found = kNeither;
  };

  /// Matches as COCO does: each of `found`, which come best first, takes the free truth of its
  /// class that it overlaps most, from `least_overlap` on. So a threshold changes no match above
  /// it.
  Comparison(std::string file, std::vector<Truth> truths, std::vector<PredictedItem> found,
             const std::function<double(Index found, Index truth)>& overlap, double least_overlap);

  const std::string& file() const { return file_; }
  const std::vector<PredictedItem>& found() const { return found_; }

  void add_to(Claims& claims) const;
  /// Each truth that counts, and each prediction from `threshold` on, is in one outcome.
  std::vector<Outcome> judge(float threshold) const;
  /// Gives the number of mistakes.
  Index add_to(Ledger& ledger, float threshold) const;
  /// Outcomes differ in colour, and are tagged too if they are few. `classes` may be empty.
  Picture draw(const pictures::Scene& scene, double threshold,
               const std::vector<std::string>& classes) const;

 private:
  struct Overlap {
    Index truth = 0;
    double share = 0;
  };

  /// Of the truths that `accept` takes, the one that a prediction overlaps most, or kNeither.
  Index nearest(Index found, double least, const std::function<bool(Index truth)>& accept) const;

  std::string file_;
  std::vector<Truth> truths_;
  std::vector<PredictedItem> found_;
  double least_overlap_;
  /// By prediction, those that could matter.
  std::vector<std::vector<Overlap>> overlaps_;
  /// By prediction, its truth or kNeither.
  std::vector<Index> matches_;
};

/// The scores of a task's predictions.
struct ScoreRange {
  /// As Claims::floor.
  double floor = 0;
  /// What `predict` takes for a model without a threshold.
  double usual = 0;
};

/// Fills in the evaluator's analysis from all scored images of `dataset`.
void analyse(Evaluator& evaluator, const data::Dataset& dataset,
             const std::vector<Comparison>& images, Ledger ledger, const ScoreRange& scores);

}  // namespace lockstep::tasks::analysis
