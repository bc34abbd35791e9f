#pragma once

#include <optional>

#include "lockstep/base/stopwatch.hpp"
#include "lockstep/run/job/time_limit.hpp"
#include "lockstep/run/train.hpp"
#include "lockstep/run/train/folder.hpp"

#include "run/train/observer.hpp"

namespace lockstep::run {

enum class Ending { finished, stopped, signalled, out_of_time };

/// What the loop must do before its next step or evaluation.
struct Interruption {
  std::optional<Ending> ending;
  bool saves = false;
};

/// Turns clocks and signals, which differ between ranks, into one decision for all of them. It
/// observes the loop to learn how long its work takes.
class Interruptions final : public Observer {
 public:
  /// `folder` is null on all ranks but 0.
  Interruptions(comm::World& world, const TrainOptions& options, const RunFolder* folder)
      : world_(&world), options_(&options), folder_(folder) {}

  /// Collective. `step` updates are done, and `is_saved` says whether the checkpoint holds them.
  Interruption check(Index step, bool before_evaluation, bool is_saved);

  void step_ended(const Step& step) override;
  void evaluation_ended(const RecordedEvaluation& recorded) override;
  void saved(double /*seconds*/) override { since_save_.lap(); }

 private:
  comm::World* world_;
  const TrainOptions* options_;
  const RunFolder* folder_;
  Durations longest_;
  Stopwatch since_save_;
};

}  // namespace lockstep::run
