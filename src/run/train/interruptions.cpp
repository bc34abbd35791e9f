#include "run/train/interruptions.hpp"

#include <algorithm>

#include "lockstep/run/job/process.hpp"

namespace lockstep::run {

Interruption Interruptions::check(Index step, bool before_evaluation, bool is_saved) {
  if (options_->stop_after && step >= *options_->stop_after) return {.ending = Ending::stopped};
  if (folder_ != nullptr) longest_.save = folder_->save_seconds();
  const bool in_time = has_time(seconds_until_stop(), longest_, before_evaluation);
  const double interval = options_->checkpoint_interval;
  // So early that one more step, and the writing, would still end within the interval.
  const bool due = world_->is_root() && interval > 0 && !is_saved &&
                   since_save_.seconds() + longest_.step + longest_.save >= interval;
  // One exchange serves the usual step, before which there is nothing to do.
  if (!world_->any(stop_signalled() || !in_time || due)) return {};
  if (world_->any(stop_signalled())) return {.ending = Ending::signalled};
  if (world_->any(!in_time)) return {.ending = Ending::out_of_time};
  return {.saves = true};
}

void Interruptions::step_ended(const Step& step) {
  longest_.step = std::max(longest_.step, step.waiting + step.working);
}

void Interruptions::evaluation_ended(const RecordedEvaluation& recorded) {
  longest_.evaluation = std::max(longest_.evaluation, recorded.seconds);
}

}  // namespace lockstep::run
