#pragma once

#include <map>
#include <optional>
#include <string>

#include "lockstep/data/feed.hpp"
#include "lockstep/run/schedule.hpp"
#include "lockstep/run/time_limit.hpp"

#include "run/feeder.hpp"
#include "run/folder.hpp"
#include "run/mlperf.hpp"
#include "run/profiler.hpp"
#include "run/progress.hpp"
#include "run/session.hpp"
#include "run/step_timer.hpp"
#include "run/stopwatch.hpp"

namespace lockstep::run {

/// Where a run stands.
struct Position {
  Index step = 0;
  /// Whether the model of this step has been evaluated.
  bool evaluated = false;
  /// Whether that evaluation reached the recipe's target.
  bool at_target = false;
  /// Whether this step is the last of a changed recipe, whose SWA or precise BN is still to come.
  bool owes_ending = false;

  bool ends(const Schedule& schedule) const {
    return at_target || (evaluated && step >= schedule.steps());
  }
};

enum class Ending { finished, stopped, signalled, out_of_time };

/// The training loop, which all ranks go through alike.
class Loop {
 public:
  struct Parts {
    const Job* job;
    const config::Recipe* recipe;
    const data::Dataset* dataset;
    const Hardware* hardware;
    const Schedule* schedule;
    const tasks::Task* task;
    const data::Feed* feed;
    Trainer* trainer;
    /// Null but on rank 0.
    RunFolder* folder;
    StepTimer* timer;
    MlperfLog* mlperf;
    Profiler* profiler;
    /// On rank 0.
    const Scored* scored;
  };

  Loop(const Parts& parts, const Position& start, Progress progress);

  /// However it ends, short of an error, the checkpoint of the last step is then written or under
  /// way. So it is when a request to stop breaks off an evaluation, with an Error of code
  /// `run_again`. The arguments are as in TrainOptions.
  Ending run(std::optional<Index> stop_after, double checkpoint_interval);

 private:
  Ending advance(std::optional<Index> stop_after);
  /// Acts on the clock and on signals, which differ between ranks: saves, or gives an ending.
  std::optional<Ending> heed_time_and_signals(bool before_evaluation);
  void train_step(Feeder& feeder);
  void end_training();
  void record_sparsity();
  void evaluate();
  void save();
  void share_timing();

  Parts parts_;
  comm::World* world_;
  Log* log_;
  Position at_;
  /// Whether the checkpoint holds all that has happened.
  bool saved_ = false;
  double checkpoint_interval_ = 0;
  Stopwatch since_save_;
  Progress progress_;
  Durations longest_;
  std::map<std::string, double> seconds_{{"data", 0}, {"step", 0}, {"eval", 0}, {"checkpoint", 0}};
};

}  // namespace lockstep::run
