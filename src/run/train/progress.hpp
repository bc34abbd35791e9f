#pragma once

#include <string>

#include "lockstep/run/log.hpp"
#include "lockstep/run/model/trainer.hpp"

#include "run/recipe/schedule.hpp"

namespace lockstep::run {

/// Rates and the time remaining, from the steps that this job has made. It reads no clock.
class Progress {
 public:
  /// `evaluation_images` serves to guess an evaluation's time until one has been measured.
  Progress(const Schedule& schedule, Index batch, Index evaluation_images);

  /// `seconds` includes `waiting`, the time spent waiting for data.
  void stepped(Index step, const StepResult& result, double seconds, double waiting);
  void evaluated(double seconds) { evaluation_seconds_ = seconds; }
  void saved(double seconds) { save_seconds_ = seconds; }

  double seconds_left() const;
  std::string text() const;
  /// Also says, once and early, how long the job will take.
  void show(Log& log);

 private:
  const Schedule* schedule_;
  double batch_;
  double evaluation_images_;

  Index step_ = 0;
  Index steps_seen_ = 0;
  double seconds_seen_ = 0;
  bool forecast_ = false;
  StepResult last_;
  double step_seconds_ = 0;
  double waiting_seconds_ = 0;
  double evaluation_seconds_ = 0;
  double save_seconds_ = 0;
};

}  // namespace lockstep::run
