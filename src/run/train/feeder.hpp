#pragma once

#include "lockstep/data/loader/loader.hpp"
#include "lockstep/run/job/hardware.hpp"
#include "lockstep/run/model/trainer.hpp"

namespace lockstep::run {

/// Takes a run of steps on a feed's batches. A batch that is ready in time is copied to the device
/// behind the step before it, so that a GPU does not wait for the host between steps.
class Feeder {
 public:
  /// `feed` and `trainer` must outlive it.
  Feeder(const data::Feed& feed, Trainer& trainer, const Hardware& hardware, Range steps);

  /// Waits for the next step's batch, and gives it to the trainer. Returns the seconds waited.
  double load();
  /// As Trainer::step, on the batch of the last `load`.
  StepResult step(double learning_rate, std::vector<graph::TimedLaunch>* timeline = nullptr);

 private:
  data::Loader loader_;
  Trainer* trainer_;
  Index next_step_;
  /// The batch of `next_step_`, if it has left the loader already.
  const NamedTensors* ahead_ = nullptr;
};

}  // namespace lockstep::run
