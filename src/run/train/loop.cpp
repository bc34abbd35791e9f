#include "run/train/loop.hpp"

#include "lockstep/base/activity.hpp"
#include "lockstep/base/stopwatch.hpp"
#include "lockstep/run/job/session.hpp"

#include "run/train/step_figures.hpp"

namespace lockstep::run {

Loop::Loop(Parts parts, const Position& start, const TrainOptions& options,
           std::vector<Observer*> observers)
    : parts_(std::move(parts)),
      at_(start),
      interruptions_(*parts_.job->world, options, parts_.folder),
      observers_(std::move(observers)) {
  observers_.push_back(&interruptions_);
}

Ending Loop::run() {
  const Ending ending = advance();
  if (ending == Ending::finished) tell(&Observer::run_finished, at_.step, at_.at_target);
  save();
  tell(&Observer::loop_ended);
  return ending;
}

Ending Loop::advance() {
  const Schedule& schedule = *parts_.schedule;
  Feeder feeder(*parts_.feed, *parts_.trainer, *parts_.hardware, {at_.step, schedule.steps()});
  if (at_.owes_ending) {
    end_training();
    save();
  }
  while (!at_.ends(schedule)) {
    const bool evaluates = schedule.evaluates_after(at_.step) && !at_.evaluated;
    const ActivityScope activity(evaluates ? fmt::format("evaluating step {}", at_.step)
                                           : fmt::format("training step {}", at_.step + 1));
    const Interruption interruption = interruptions_.check(at_.step, evaluates, saved_);
    if (interruption.ending) return *interruption.ending;
    if (interruption.saves) save();
    if (evaluates) {
      evaluate();
      continue;
    }
    train_step(feeder);
    // Before the last step is saved, so that a job killed meanwhile ends training again.
    if (at_.step == schedule.steps()) end_training();
    if (schedule.saves_after(at_.step)) {
      tell(&Observer::checkpoint_due, at_.step);
      save();
    }
  }
  return Ending::finished;
}

void Loop::train_step(Feeder& feeder) {
  Step step{.number = at_.step + 1, .learning_rate = parts_.schedule->learning_rate(at_.step + 1)};
  tell(&Observer::step_begins, step);
  const Stopwatch watch;
  step.waiting = feeder.load();
  step.result = feeder.step(step.learning_rate, step.timeline);
  step.working = watch.seconds() - step.waiting;
  require_finite_loss(step);
  at_ = {.step = step.number};
  saved_ = false;
  if (parts_.folder != nullptr) parts_.folder->record_step(step.number, figures_of(step));
  tell(&Observer::step_ended, step);
}

void Loop::end_training() const {
  parts_.trainer->end_training();
  const Index batches = parts_.recipe->integer("precise_bn.batches");
  if (batches > 0) {
    parts_.job->log->info("Recomputing the batch norms' statistics over {} batches.", batches);
  }
  parts_.trainer->calibrate(*parts_.feed, at_.step, batches);
}

void Loop::evaluate() {
  tell(&Observer::evaluation_begins, at_.step);
  const Stopwatch watch;
  RecordedEvaluation made{at_.step, evaluate_until_stopped(*parts_.job->world, *parts_.trainer)};
  made.score = parts_.task->score(made.evaluation.metrics);
  made.reaches_target = parts_.schedule->reaches_target(made.score);
  const Index since_best = std::stoll(parts_.job->world->on_root([&] {
    made.best = parts_.folder->record_evaluation(made.evaluation.metrics, made.score,
                                                 made.evaluation.details, parts_.scored);
    if (made.best) parts_.folder->save(store::kBestFile, parts_.trainer->state());
    return std::to_string(parts_.folder->evaluations_since_best());
  }));
  made.exhausts_patience = parts_.schedule->exhausts_patience(since_best);
  made.seconds = watch.seconds();
  at_.evaluated = true;
  at_.at_target = made.reaches_target;
  at_.out_of_patience = made.exhausts_patience;
  saved_ = false;
  tell(&Observer::evaluation_ended, made);
}

void Loop::save() {
  if (saved_) return;
  const ActivityScope activity(fmt::format("saving step {}", at_.step));
  const Stopwatch watch;
  NamedTensors state = parts_.trainer->gather_state();
  do_on_root(*parts_.job->world,
             [&] { parts_.folder->save(store::kCheckpointFile, std::move(state)); });
  saved_ = true;
  tell(&Observer::saved, watch.seconds());
}

}  // namespace lockstep::run
