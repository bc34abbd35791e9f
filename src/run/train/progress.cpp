#include "run/train/progress.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep::run {
namespace {

/// Rates are means over about this long, so that they follow a machine whose load changes.
constexpr double kMemorySeconds = 30;
/// Enough to have met several input sizes.
constexpr Index kForecastSteps = 20;
/// A step is a forward pass and two backward products of the same size.
constexpr double kForwardShare = 1.0 / 3;

}  // namespace

Progress::Progress(const Schedule& schedule, Index batch, Index evaluation_images)
    : schedule_(&schedule),
      batch_(static_cast<double>(batch)),
      evaluation_images_(static_cast<double>(evaluation_images)) {}

void Progress::stepped(Index step, const StepResult& result, double seconds, double waiting) {
  step_ = step;
  last_ = result;
  seconds_seen_ += seconds;
  // The first step pays for warming up, so the second replaces it altogether.
  const auto samples = static_cast<double>(std::max<Index>(1, steps_seen_++));
  const double weight = std::clamp(step_seconds_ / kMemorySeconds, 1 / samples, 1.0);
  step_seconds_ = std::lerp(step_seconds_, seconds, weight);
  waiting_seconds_ = std::lerp(waiting_seconds_, waiting, weight);
}

double Progress::seconds_left() const {
  const double evaluation = evaluation_seconds_ > 0
                                ? evaluation_seconds_
                                : kForwardShare * step_seconds_ * evaluation_images_ / batch_;
  return static_cast<double>(schedule_->steps() - step_) * step_seconds_ +
         static_cast<double>(schedule_->evaluations_from(step_)) * evaluation +
         static_cast<double>(schedule_->saves_from(step_)) * save_seconds_;
}

std::string Progress::text() const {
  return fmt::format("step {}/{}  epoch {}  loss {:.3f}  {:.0f} images/s  wait {:.0f}%  {} left",
                     step_, schedule_->steps(), schedule_->epoch_of(step_), last_.loss,
                     batch_ / step_seconds_, 100 * waiting_seconds_ / step_seconds_,
                     clock_time(seconds_left()));
}

void Progress::show(Log& log) {
  if (!forecast_ && steps_seen_ > 1 &&
      (steps_seen_ == kForecastSteps || seconds_seen_ > kMemorySeconds)) {
    forecast_ = true;
    log.info("Expected time: {}, at {:.3g} s a step.", clock_time(seconds_left()), step_seconds_);
  }
  std::string detail = fmt::format("  lr {:.3g}", schedule_->learning_rate(step_));
  if (last_.terms.size() > 1) {
    for (const auto& [name, value] : last_.terms) detail += fmt::format("  {} {:.3f}", name, value);
  }
  log.progress(static_cast<double>(step_) / static_cast<double>(schedule_->steps()), text(),
               detail);
}

}  // namespace lockstep::run
