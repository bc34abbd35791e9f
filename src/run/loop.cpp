#include "run/loop.hpp"

#include <cmath>

#include "lockstep/base/activity.hpp"
#include "lockstep/run/process.hpp"
#include "lockstep/run/scale_spread.hpp"

#include "run/per_class.hpp"

namespace lockstep::run {
namespace {

void require_finite(const StepResult& result, Index step) {
  if (std::isfinite(result.loss)) return;
  std::string culprits;
  for (const auto& [name, value] : result.terms) {
    if (std::isfinite(value)) continue;
    culprits += fmt::format("{}{} is {}", culprits.empty() ? ": " : ", ", name, std::abs(value));
  }
  throw Failure(
      "The loss is not finite at step {}{}. Training diverged: try a lower optimizer.lr "
      "or a longer warm-up.",
      step, culprits);
}

Table::Row figures_of(const StepResult& result, double rate) {
  Table::Row figures{{"loss", result.loss}, {"lr", rate}};
  if (result.terms.size() == 1) return figures;
  for (const auto& [name, value] : result.terms) figures[kLossTermPrefix + name] = value;
  return figures;
}

}  // namespace

Loop::Loop(const Parts& parts, const Position& start, Progress progress)
    : parts_(parts),
      world_(parts.job->world),
      log_(parts.job->log),
      at_(start),
      progress_(std::move(progress)) {}

Ending Loop::run(std::optional<Index> stop_after, double checkpoint_interval) {
  checkpoint_interval_ = checkpoint_interval;
  share_timing();
  const Ending ending = advance(stop_after);
  if (ending == Ending::finished) parts_.mlperf->end_run(at_.step, at_.at_target);
  save();
  parts_.timer->report();
  if (parts_.profiler->pending()) log_->warn("There were too few steps for --profile.");
  return ending;
}

Ending Loop::advance(std::optional<Index> stop_after) {
  const Schedule& schedule = *parts_.schedule;
  Feeder feeder(*parts_.feed, *parts_.trainer, *parts_.hardware, {at_.step, schedule.steps()});
  if (at_.owes_ending) {
    end_training();
    save();
  }
  while (!at_.ends(schedule)) {
    if (stop_after && at_.step >= *stop_after) return Ending::stopped;
    const bool evaluates = schedule.evaluates_after(at_.step) && !at_.evaluated;
    const Phase phase(evaluates ? fmt::format("evaluating step {}", at_.step)
                                : fmt::format("training step {}", at_.step + 1));
    if (const auto ending = heed_time_and_signals(evaluates)) return *ending;
    if (evaluates) {
      evaluate();
    } else {
      train_step(feeder);
      if (at_.step == schedule.steps()) end_training();
      if (schedule.saves_after(at_.step)) {
        record_sparsity();
        save();
      }
    }
  }
  return Ending::finished;
}

std::optional<Ending> Loop::heed_time_and_signals(bool before_evaluation) {
  if (parts_.folder != nullptr) longest_.save = parts_.folder->save_seconds();
  const bool in_time = has_time(seconds_until_stop(), longest_, before_evaluation);
  // So early that one more step, and the writing, would still end within the interval.
  const bool due = world_->is_root() && checkpoint_interval_ > 0 && !saved_ &&
                   since_save_.seconds() + longest_.step + longest_.save >= checkpoint_interval_;
  // One exchange serves the usual step, before which there is nothing to do.
  if (!world_->any(stop_signalled() || !in_time || due)) return std::nullopt;
  if (world_->any(stop_signalled())) return Ending::signalled;
  if (world_->any(!in_time)) return Ending::out_of_time;
  save();
  return std::nullopt;
}

void Loop::train_step(Feeder& feeder) {
  const Index step = at_.step + 1;
  const double rate = parts_.schedule->learning_rate(step);
  parts_.mlperf->start_step(step);
  const Stopwatch watch;
  const double waited_before = feeder.seconds_waiting();
  feeder.load();
  const double waiting = feeder.seconds_waiting() - waited_before;
  const StepResult result = feeder.step(rate, parts_.profiler->timeline());
  const double working = watch.seconds() - waiting;
  require_finite(result, step);
  parts_.mlperf->end_step(step);
  parts_.profiler->stepped(at_.step);

  at_ = {.step = step};
  saved_ = false;
  seconds_["data"] += waiting;
  seconds_["step"] += working;
  parts_.timer->stepped(waiting, working);
  longest_.step = std::max(longest_.step, waiting + working);
  if (parts_.folder == nullptr) return;
  parts_.folder->record_step(step, figures_of(result, rate));
  if (result.skipped)
    log_->record(fmt::format("Step {} overflowed in fp16 and changed no weight.", step));
  progress_.stepped(step, result, waiting + working, waiting);
  progress_.show(*log_);
}

// Before the last step is saved, so that a job killed meanwhile does it again.
void Loop::end_training() {
  parts_.trainer->end_training();
  const Index batches = parts_.recipe->integer("precise_bn.batches");
  if (batches > 0) log_->info("Recomputing the batch norms' statistics over {} batches.", batches);
  parts_.trainer->calibrate(*parts_.feed, at_.step, batches);
}

void Loop::record_sparsity() {
  if (parts_.folder == nullptr || parts_.recipe->number("sparsity.strength") == 0) return;
  const Table::Row spread = scale_spread(parts_.trainer->values_of(parts_.task->sparse_scales()));
  parts_.folder->record_sparsity(spread);
  log_->info("step {}  {}", at_.step, describe_spread(spread));
}

void Loop::evaluate() {
  log_->info("Evaluating step {}.", at_.step);
  const Stopwatch watch;
  parts_.mlperf->start_evaluation(at_.step);
  const Evaluation evaluation = evaluate_until_stopped(*world_, *parts_.trainer);
  const tasks::Metrics& metrics = evaluation.metrics;
  const double score = parts_.task->score(metrics);
  parts_.mlperf->end_evaluation(at_.step, score);
  do_on_root(*world_, [&] {
    const bool best =
        parts_.folder->record_evaluation(metrics, score, evaluation.details, *parts_.scored);
    if (best) parts_.folder->save(kBestFile, parts_.trainer->state());
    if (at_.step == parts_.schedule->steps()) {
      log_per_class(*log_, evaluation.details.per_class, parts_.dataset->class_names());
    }
    log_->info("step {}  {}{}", at_.step, to_string(metrics, *parts_.scored),
               best ? "  (best so far)" : "");
  });
  at_.evaluated = true;
  at_.at_target = parts_.schedule->reaches_target(score);
  if (at_.at_target) log_->info("That reaches the target.");
  saved_ = false;
  progress_.evaluated(watch.seconds());
  seconds_["eval"] += watch.seconds();
  longest_.evaluation = std::max(longest_.evaluation, watch.seconds());
}

void Loop::save() {
  if (saved_) return;
  const Phase phase(fmt::format("saving step {}", at_.step));
  const Stopwatch watch;
  NamedTensors state = parts_.trainer->gather_state();
  do_on_root(*world_, [&] { parts_.folder->save(kCheckpointFile, std::move(state)); });
  saved_ = true;
  since_save_.lap();
  progress_.saved(watch.seconds());
  seconds_["checkpoint"] += watch.seconds();
  share_timing();
}

void Loop::share_timing() {
  Timing timing = gather_timing(*world_, parts_.timer->timing(seconds_));
  if (parts_.folder != nullptr) parts_.folder->record_timing(std::move(timing));
}

}  // namespace lockstep::run
