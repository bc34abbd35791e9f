#pragma once

#include <optional>
#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/data/feed.hpp"
#include "lockstep/run/train/folder.hpp"

#include "run/recipe/schedule.hpp"
#include "run/train/feeder.hpp"
#include "run/train/interruptions.hpp"
#include "run/train/observer.hpp"

namespace lockstep::run {

/// Where a run stands.
struct Position {
  Index step = 0;
  /// Whether the model of this step has been evaluated.
  bool evaluated = false;
  /// Whether this step's evaluation reached the recipe's target.
  bool at_target = false;
  /// Whether it used up the recipe's patience.
  bool out_of_patience = false;
  /// Whether this step is the last of a changed recipe, whose SWA or precise BN is still to come.
  bool owes_ending = false;

  bool ends(const Schedule& schedule) const {
    return at_target || out_of_patience || (evaluated && step >= schedule.steps());
  }
};

/// The training loop, which all ranks go through alike.
class Loop {
 public:
  struct Parts {
    const Job* job;
    const config::Recipe* recipe;
    const Hardware* hardware;
    const Schedule* schedule;
    const tasks::Task* task;
    const data::Feed* feed;
    Trainer* trainer;
    /// Null on all ranks but 0.
    RunFolder* folder;
    /// What evaluations are of. Only rank 0 needs it.
    store::Scored scored;
  };

  /// The observers are told of each event in this order.
  Loop(Parts parts, const Position& start, const TrainOptions& options,
       std::vector<Observer*> observers);
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  /// However it ends, short of an error, the checkpoint of the last step is then written or under
  /// way. That holds too when a request to stop breaks off an evaluation, which throws an Error of
  /// code `run_again`.
  Ending run();

 private:
  Ending advance();
  void train_step(Feeder& feeder);
  void end_training() const;
  void evaluate();
  void save();

  template <class Event, class... Arguments>
  void tell(Event event, Arguments&&... arguments) {
    for (Observer* observer : observers_) (observer->*event)(arguments...);
  }

  Parts parts_;
  Position at_;
  Interruptions interruptions_;
  std::vector<Observer*> observers_;
  /// Whether the checkpoint holds all that has happened.
  bool saved_ = false;
};

}  // namespace lockstep::run
