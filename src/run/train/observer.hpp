#pragma once

#include <vector>

#include "lockstep/run/model/trainer.hpp"

namespace lockstep::run {

/// One training step on this rank. Its result and times are filled in when it ends.
struct Step {
  /// The first is 1.
  Index number = 0;
  double learning_rate = 0;
  /// An observer sets this to have each launch of the step timed.
  std::vector<graph::TimedLaunch>* timeline = nullptr;
  StepResult result;
  /// Seconds spent waiting for data, and on the rest.
  double waiting = 0;
  double working = 0;
};

/// An evaluation that the loop has made and recorded.
struct RecordedEvaluation {
  Index step = 0;
  Evaluation evaluation;
  double score = 0;
  /// Whether it is the run's best so far. Only rank 0 knows.
  bool best = false;
  bool reaches_target = false;
  bool exhausts_patience = false;
  double seconds = 0;
};

/// Logs, times or reports what the training loop does, and changes none of it. An observer that all
/// ranks have may communicate, since they are told the same things in the same order.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void step_begins(Step& /*step*/) {}
  virtual void step_ended(const Step& /*step*/) {}
  virtual void evaluation_begins(Index /*step*/) {}
  virtual void evaluation_ended(const RecordedEvaluation& /*assessment*/) {}
  /// The recipe's schedule is about to save this step.
  virtual void checkpoint_due(Index /*step*/) {}
  /// A checkpoint is on its way to the disk, and has held training up for `seconds`.
  virtual void saved(double /*seconds*/) {}
  /// The run has no step or evaluation left. Its last checkpoint follows.
  virtual void run_finished(Index /*step*/, bool /*reached_target*/) {}
  /// The loop has saved for the last time in this job, whether or not the run is finished.
  virtual void loop_ended() {}
};

}  // namespace lockstep::run
