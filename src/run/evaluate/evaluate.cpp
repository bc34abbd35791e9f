#include "lockstep/run/evaluate/evaluate.hpp"

#include "lockstep/base/activity.hpp"
#include "lockstep/base/stopwatch.hpp"
#include "lockstep/run/data/held_out.hpp"
#include "lockstep/run/model/model.hpp"
#include "lockstep/store/file_kinds.hpp"

#include "run/data/run_data.hpp"
#include "run/evaluate/evaluation_files.hpp"
#include "run/evaluate/per_class.hpp"
#include "run/recipe/idle_settings.hpp"
#include "run/train/run_files.hpp"

namespace lockstep::run {

namespace fs = std::filesystem;

namespace {

/// The run that MODEL is, or is a checkpoint of; empty if there is none.
fs::path run_of_model(const fs::path& model) {
  if (store::holds_run(model)) return model;
  const fs::path folder = model.has_parent_path() ? model.parent_path() : ".";
  return names_checkpoint(model) && store::holds_run(folder) && is_model_of_run(model, folder)
             ? folder
             : fs::path();
}

fs::path usual_results(const NamedModel& model) {
  if (!model.trained) {
    if (model.file.out.empty()) throw BadInput("--out FILE.h5 is missing.");
    return model.file.out / store::kEvaluationFile;
  }
  return fs::is_directory(model.path)
             ? model.path / store::kEvaluationFile
             : fs::path(model.path).replace_extension(store::kEvaluationFile);
}

}  // namespace

void evaluate(const Job& job, const fs::path& model, const fs::path& out) {
  comm::World& world = *job.world;
  // Before a large model is read; a config's own folder is known only afterwards.
  do_on_root(world, [&] { check_evaluation_files(out); });
  const fs::path run =
      world.on_root([&] { return job.data.empty() ? run_of_model(model).string() : ""; });
  NamedModel named = read_model(run.empty() ? job : with_data_of_run(job, run), model);
  refuse_training_settings(named.file.recipe, *job.log);
  if (!run.empty()) {
    // On its own data, a run is scored on what it held out, as if the command had said so.
    config::Recipe& recipe = named.file.recipe;
    recipe.set({"eval.split", {.items = {recipe.text("eval.split")}}, "--set"});
  }
  fs::path results = out;
  do_on_root(world, [&] {
    if (!out.empty()) return;
    results = usual_results(named);
    check_evaluation_files(results);
  });
  const LoadedModel loaded(named, Use::evaluation);
  for (const std::string& note : loaded.task->notes()) job.log->info("{}", note);

  const ActivityScope activity("evaluating");
  const Stopwatch watch;
  const Evaluation evaluation =
      loaded.trainer->evaluate({.may_choose = false, .stored = named.threshold()});
  store::JobRecord record = describe_job(named.file.job, loaded.hardware, loaded.dataset);
  record.status = store::Status::done;
  record.timing = gather_timing(world, {{"eval", watch.seconds()}});
  do_on_root(world, [&] {
    // So that it is told from an evaluation of only the part that training holds out.
    config::Recipe recipe = named.file.recipe;
    if (loaded.dataset.scored_name() == "all")
      recipe.set({"eval.split", {.items = {"all"}}, "eval"});
    store::History history{.step = named.checkpoint.history.step,
                           .exact = named.checkpoint.history.exact && loaded.hardware.exact,
                           .fingerprint = store::fingerprint(loaded.trainer->state()),
                           .recipe = recipe.yaml()};
    history.eval.append(history.step, evaluation.metrics);
    history.scored = scored_images(loaded.dataset, loaded.training_images);
    warn_of_training_images(history.scored, *job.log);
    history.per_class = evaluation.details.per_class;
    history.errors = evaluation.details.errors;
    log_per_class(*job.log, history.per_class, loaded.dataset.class_names());
    log_errors(*job.log, history.errors);
    job.log->info("step {}  {}  fingerprint {}", history.step,
                  to_string(evaluation.metrics, history.scored), history.fingerprint);
    write_evaluation_files(results, history, record, evaluation.details,
                           report::worst_pictures(*loaded.task, evaluation.details), *job.log);
  });
}

}  // namespace lockstep::run
