#pragma once

#include <map>
#include <optional>
#include <string>

#include "lockstep/data/feed.hpp"
#include "lockstep/run/schedule.hpp"

#include "run/folder.hpp"
#include "run/progress.hpp"
#include "run/session.hpp"
#include "run/step_timer.hpp"

namespace lockstep::data {
class Loader;
}

namespace lockstep::run {

/// Where a run stands.
struct Position {
  Index step = 0;
  /// Whether the model of this step has been evaluated.
  bool evaluated = false;
};

enum class Ending { finished, stopped, signalled };

/// The training loop, which all ranks go through alike.
class Loop {
 public:
  struct Parts {
    const Job* job;
    const Hardware* hardware;
    const Schedule* schedule;
    const tasks::Task* task;
    const data::Feed* feed;
    Trainer* trainer;
    /// Null but on rank 0.
    RunFolder* folder;
    StepTimer* timer;
  };

  Loop(const Parts& parts, const Position& start, Progress progress);

  /// However it ends, short of an error, the checkpoint is then that of `step()`.
  Ending run(std::optional<Index> stop_after);

  Index step() const { return at_.step; }

 private:
  Ending advance(std::optional<Index> stop_after);
  void train_step(data::Loader& loader);
  void evaluate();
  void save();
  void share_timing();

  Parts parts_;
  comm::World* world_;
  Log* log_;
  Position at_;
  /// Whether the checkpoint holds all that has happened.
  bool saved_ = false;
  Progress progress_;
  std::map<std::string, double> seconds_{{"data", 0}, {"step", 0}, {"eval", 0}, {"checkpoint", 0}};
};

}  // namespace lockstep::run
