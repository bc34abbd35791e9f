#include "tools/prune/trial.hpp"

#include "lockstep/data/feed.hpp"
#include "lockstep/run/recipe/recipe.hpp"

#include "tools/prune/removal.hpp"

namespace lockstep::tools {
namespace {

double merit(const run::Evaluation& evaluation) {
  return evaluation.metrics.at("AP50") + evaluation.metrics.at("AP");
}

config::Recipe calibration_recipe(const config::Recipe& recipe, const Trial& trial) {
  config::Settings changes = darknet::settings_of(trial.model.network);
  changes.push_back(config::parse_override("distill.weight=0"));
  changes.push_back(config::parse_override("augment.multiscale=1"));
  // Later layers were trained on a frozen batch norm's statistics, so it stays frozen. But layers
  // are named by number, and removing blocks moves the numbers.
  if (!trial.cut.blocks.empty()) {
    changes.push_back(config::parse_override("freeze.layers=null"));
    changes.push_back(config::parse_override("freeze.except=null"));
  }
  return changed(recipe, changes);
}

}  // namespace

ModelScore assess(run::Trainer& trainer) {
  return {trainer.evaluate(), trainer.size().parameters, trainer.inference_cost()};
}

config::Recipe changed(const config::Recipe& recipe, const config::Settings& changes) {
  return run::resolve_recipe(config::parse_yaml(recipe.yaml(), "the model's recipe"), changes);
}

NamedTensors as_state(const NamedTensors& tensors) {
  NamedTensors state;
  for (const auto& [name, tensor] : tensors) state["model/" + name] = tensor;
  return state;
}

Trial try_ratio(const run::NamedModel& named, const run::LoadedModel& loaded,
                const Detector& original, const Ranking& ranking, const PruneOptions& options,
                double ratio) {
  Trial trial{ratio, ranking.cut(ratio, options.layer_keep, options.multiple)};
  trial.model = remove_channels(original, ranking.groups(), trial.cut);

  const config::Recipe recipe = calibration_recipe(named.file.recipe, trial);
  const auto task = tasks::make_task(recipe, {std::ssize(loaded.classes), &loaded.dataset});
  const bool calibrates = trial.cut.size() > 0 && options.calibration_batches > 0;
  run::Log quiet;
  run::Job job = named.file.job;
  job.log = &quiet;
  const auto trainer =
      run::make_trainer(job, recipe, *task, loaded.hardware,
                        calibrates ? run::Purpose::calibration : run::Purpose::evaluation);
  trainer->restore(as_state(trial.model.tensors));
  // Where only constants go, the fold is all but exact, and a few batches may well do worse.
  std::optional<run::Evaluation> folded;
  if (calibrates && ratio <= ranking.safe_ratio()) folded = trainer->evaluate();
  if (calibrates) trainer->calibrate(*task->training_feed(), 0, options.calibration_batches);
  trial.score = assess(*trainer);
  if (folded && merit(*folded) > merit(trial.score.evaluation)) {
    trial.score.evaluation = *std::move(folded);
    trial.calibration_dropped = true;
  } else if (calibrates) {
    trial.model.tensors = store::model_of(trainer->state());
  }
  return trial;
}

}  // namespace lockstep::tools
