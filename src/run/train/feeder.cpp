#include "run/train/feeder.hpp"

#include <utility>

#include "lockstep/base/activity.hpp"

namespace lockstep::run {

Feeder::Feeder(const data::Feed& feed, Trainer& trainer, const Hardware& hardware, Range steps)
    : loader_(feed, hardware.lanes.local_samples(), steps, hardware.loader_threads()),
      trainer_(&trainer),
      next_step_(steps.begin) {}

double Feeder::load() {
  const ActivityScope activity(fmt::format("loading the batch of step {}", next_step_ + 1));
  const NamedTensors* batch = std::exchange(ahead_, nullptr);
  const double before = loader_.seconds_waiting();
  trainer_->set_batch(next_step_++, batch != nullptr ? *batch : loader_.next());
  return loader_.seconds_waiting() - before;
}

StepResult Feeder::step(double learning_rate, std::vector<graph::TimedLaunch>* timeline) {
  const auto next_batch = [this] {
    if (ahead_ == nullptr && loader_.ready()) ahead_ = &loader_.next();
    return ahead_;
  };
  return trainer_->step(learning_rate, {next_batch, timeline});
}

}  // namespace lockstep::run
