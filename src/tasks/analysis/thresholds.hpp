#pragma once

#include <optional>
#include <vector>

#include "lockstep/data/dataset.hpp"
#include "lockstep/tasks/evaluator.hpp"

namespace lockstep::tasks::analysis {

/// One prediction, which is made at any threshold up to its score.
struct Claim {
  float score = 0;
  bool right = false;
};

/// All predictions of an evaluation.
struct Claims {
  std::vector<Claim> all;
  /// How many could be right.
  Index truths = 0;
  /// The score below which the model makes none.
  double floor = 0;
};

/// Precision, recall and F1 at any threshold. Scores are compared with it in fp32.
class Sweep {
 public:
  explicit Sweep(Claims claims);

  /// A round number midway between the least score that the best F1 admits and the next one, so
  /// that another runtime's rounding moves no prediction across it. Of equal F1s the strictest
  /// counts. None if no claim is right.
  std::optional<double> best_threshold() const;
  /// At each hundredth from 0 to 1, and at the thresholds that `errors` has.
  void trace(ErrorAnalysis& errors) const;

 private:
  double f1_of(Index admitted) const;

  /// Best first.
  Claims claims_;
  /// How many of the first n claims are right.
  std::vector<Index> right_;
};

/// Fills in the curves and thresholds of the evaluator's details, and gives the threshold that
/// `predict` would take for this model. That is `usual` for a model without one of its own.
float settle_threshold(Evaluator& evaluator, const data::Dataset& dataset, Claims claims,
                       double usual);

}  // namespace lockstep::tasks::analysis
