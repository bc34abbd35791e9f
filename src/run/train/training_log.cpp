#include "run/train/training_log.hpp"

#include "lockstep/run/job/session.hpp"
#include "lockstep/store/scale_spread.hpp"

#include "run/evaluate/per_class.hpp"

namespace lockstep::run {

TrainingLog::TrainingLog(Loop::Parts parts, const data::Dataset& dataset)
    : parts_(std::move(parts)),
      dataset_(&dataset),
      log_(parts_.job->log),
      progress_(*parts_.schedule, parts_.recipe->integer("batch"), evaluation_images(dataset)) {}

void TrainingLog::step_ended(const Step& step) {
  if (step.result.skipped) {
    log_->record(fmt::format("Step {} overflowed in fp16 and changed no weight.", step.number));
  }
  progress_.stepped(step.number, step.result, step.waiting + step.working, step.waiting);
  progress_.show(*log_);
}

void TrainingLog::evaluation_begins(Index step) {
  log_->info("Evaluating step {}.", step);
}

void TrainingLog::evaluation_ended(const RecordedEvaluation& recorded) {
  const Evaluation& evaluation = recorded.evaluation;
  const bool last = recorded.step == parts_.schedule->steps();
  if (last || recorded.exhausts_patience) {
    log_per_class(*log_, evaluation.details.per_class, dataset_->class_names());
    log_errors(*log_, evaluation.details.errors);
  }
  log_->info("step {}  {}{}", recorded.step, to_string(evaluation.metrics, parts_.scored),
             recorded.best ? "  (best so far)" : "");
  if (recorded.reaches_target) log_->info("That reaches the target.");
  if (recorded.exhausts_patience && !last) {
    log_->info("Training ends early: the best score has stood for {}, which is the patience.",
               counted(parts_.recipe->integer("patience"), "evaluation"));
  }
  progress_.evaluated(recorded.seconds);
}

void TrainingLog::checkpoint_due(Index step) {
  if (parts_.recipe->number("sparsity.strength") == 0) return;
  const store::Table::Row spread =
      store::scale_spread(parts_.trainer->values_of(parts_.task->sparse_scales()));
  parts_.folder->record_sparsity(spread);
  log_->info("step {}  {}", step, store::describe_spread(spread));
}

}  // namespace lockstep::run
