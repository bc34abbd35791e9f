#include "tools/prune/trial.hpp"

#include "lockstep/data/feed.hpp"
#include "lockstep/run/recipe.hpp"

#include "tools/prune/surgery.hpp"

namespace lockstep::tools {

Standing assess(run::Trainer& trainer) {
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
  trial.model = operate(original, ranking.strands(), trial.cut);

  config::Settings changes = darknet::settings_of(trial.model.network);
  // Every batch norm is calibrated, and at the size that is evaluated.
  for (const char* change :
       {"freeze.layers=null", "freeze.except=null", "distill.weight=0", "augment.multiscale=1"}) {
    changes.push_back(config::parse_override(change));
  }
  const config::Recipe recipe = changed(named.file.recipe, changes);
  const auto task = tasks::make_task(recipe, {loaded.classes, &loaded.dataset});
  const bool calibrates = trial.cut.size() > 0 && options.calibration_batches > 0;
  run::Log quiet;
  run::Job job = named.file.job;
  job.log = &quiet;
  const auto trainer =
      run::make_trainer(job, recipe, *task, loaded.hardware,
                        calibrates ? run::Purpose::calibration : run::Purpose::evaluation);
  trainer->restore(as_state(trial.model.tensors));
  if (calibrates) {
    trainer->calibrate(*task->training_feed(), 0, options.calibration_batches);
    trial.model.tensors = run::model_of(trainer->state());
  }
  trial.standing = assess(*trainer);
  return trial;
}

}  // namespace lockstep::tools
