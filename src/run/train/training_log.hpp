#pragma once

#include "run/train/loop.hpp"
#include "run/train/progress.hpp"

namespace lockstep::run {

/// Tells the user how training goes: its progress, its scores, and the spread of the scales that
/// are made sparse. Only rank 0 has one.
class TrainingLog final : public Observer {
 public:
  /// What `parts` points to, and `dataset`, must outlive it.
  TrainingLog(Loop::Parts parts, const data::Dataset& dataset);

  void step_ended(const Step& step) override;
  void evaluation_begins(Index step) override;
  void evaluation_ended(const RecordedEvaluation& recorded) override;
  void checkpoint_due(Index step) override;
  void saved(double seconds) override { progress_.saved(seconds); }

 private:
  Loop::Parts parts_;
  const data::Dataset* dataset_;
  Log* log_;
  Progress progress_;
};

}  // namespace lockstep::run
