#include "lockstep/tools/prune.hpp"

#include "lockstep/base/activity.hpp"
#include "lockstep/base/format.hpp"
#include "lockstep/run/data/held_out.hpp"
#include "lockstep/run/model/loading.hpp"
#include "lockstep/run/train/folder.hpp"

#include "tools/prune/explanation.hpp"

namespace lockstep::tools {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUnprunedFile = "unpruned.h5";
/// `--ratio auto` tries hundredths.
constexpr int kRatioSteps = 100;
/// What Darknet's own cfg files train with.
constexpr Index kDarknetBatch = 64;

run::NamedModel read_darknet(const run::Job& job, const fs::path& path) {
  run::NamedModel model = run::read_model(job, path);
  const config::Recipe& recipe = model.file.recipe;
  if (!darknet::describes_network(recipe)) {
    throw BadInput("`prune` is for Darknet networks, and {} is a {} model on {}.", path.string(),
                   recipe.text("task"), recipe.spelling("model.backbone"));
  }
  return model;
}

std::unique_ptr<run::RunFolder> claim_new_folder(const run::Job& job, const fs::path& path) {
  std::unique_ptr<run::RunFolder> folder;
  run::do_on_root(*job.world, [&] {
    if (fs::exists(path) && !(fs::is_directory(path) && fs::is_empty(path))) {
      throw BadInput("--out {} exists already. Choose a new folder.", path.string());
    }
    folder = std::make_unique<run::RunFolder>(path, *job.log);
  });
  return folder;
}

PruneMethod method_for(const config::Recipe& recipe) {
  const Index mode = recipe.integer("sparsity.mode");
  if (mode == 2) return PruneMethod::layer;
  return mode == 1 ? PruneMethod::slim : PruneMethod::normal;
}

/// One `prune` command.
class Pruning {
 public:
  Pruning(const run::Job& job, const PruneOptions& options)
      : options_(&options),
        named_(read_darknet(job, options.model)),
        folder_(claim_new_folder(job, options.out)),
        loaded_(named_, run::Use::training),
        original_{darknet::network_of(recipe(), std::ssize(loaded_.classes)),
                  store::model_of(loaded_.trainer->state())},
        method_(options.method.value_or(method_for(recipe()))),
        ranking_(original_, method_) {}
  /// The folder is leased first, but its report draws on the task.
  ~Pruning() { folder_.reset(); }

  void run() {
    const ActivityScope activity("pruning");
    if (const auto lost = run::new_classes(loaded_.classes, named_.weights.classes.names);
        !lost.empty() && run::matches_by_name(named_.weights, loaded_.classes)) {
      throw BadInput("The data lacks the model's {}, which pruning would lose. Give data with all.",
                     run::some_classes(lost));
    }
    if (ranking_.size() == 0) {
      throw BadInput("This network has nothing that method {} could remove. Try another --method.",
                     name_of(method_));
    }
    log().info("{}", describe_ranking(ranking_, method_));
    run::do_on_root(*job().world, [&] { note_scored_images(); });
    before_ = assess(*loaded_.trainer);
    loaded_.trainer.reset();
    if (before_.ap50() <= options_->max_drop) {
      if (!options_->ratio) {
        throw BadInput(
            "The model's AP50 is only {:.4f}, so every ratio is within --max-drop {}, and `auto` "
            "would leave nothing. Train it further, lower --max-drop, or name a --ratio.",
            before_.ap50(), options_->max_drop);
      }
      log().warn("The model's AP50 is only {:.4f}, so --max-drop {} guards nothing.",
                 before_.ap50(), options_->max_drop);
    }
    const Trial trial = options_->ratio ? attempt(*options_->ratio) : search();
    report(trial);
    if (!acceptable(trial)) object_to(trial);
    store::JobRecord record = describe_job(job(), loaded_.hardware, loaded_.dataset);
    run::do_on_root(*job().world, [&] { write(trial, std::move(record)); });
  }

 private:
  const config::Recipe& recipe() const { return named_.file.recipe; }
  const run::Job& job() const { return named_.file.job; }
  run::Log& log() const { return *job().log; }
  /// A cfg that comes with published weights is often set for testing, with a batch of 1.
  bool is_set_for_testing() const { return recipe().integer("batch") == 1; }

  /// Calibration runs on the training images.
  void note_scored_images() {
    const data::Dataset& dataset = loaded_.dataset;
    if (dataset.has("train")) {
      loaded_.training_images =
          run::with_images_of(dataset.split("train"), loaded_.training_images);
    }
    scored_ = run::scored_images(dataset, loaded_.training_images);
    log().info("The model is judged on {}.", to_string(scored_));
    run::warn_of_training_images(scored_, log());
  }

  Trial attempt(double ratio) const {
    return try_ratio(named_, loaded_, original_, ranking_, *options_, ratio);
  }
  bool acceptable(const Trial& trial) const {
    return before_.ap50() - trial.score.ap50() <= options_->max_drop;
  }

  /// Bisects, as if accuracy only fell with the ratio. If nothing can go, gives the least that was
  /// tried, to be refused.
  Trial search() const {
    std::optional<Trial> best;
    std::optional<Trial> least_refused;
    for (int low = 0, high = kRatioSteps; high - low > 1;) {
      const int middle = (low + high) / 2;
      Trial trial = attempt(static_cast<double>(middle) / kRatioSteps);
      log().info("ratio {:.2f}  AP50 {:.4f}  {} parameters", trial.ratio, trial.score.ap50(),
                 trial.score.parameters);
      (acceptable(trial) ? low : high) = middle;
      (acceptable(trial) ? best : least_refused) = std::move(trial);
    }
    return best && (best->cut.size() > 0 || !least_refused) ? *best : least_refused.value();
  }

  void report(const Trial& trial) const {
    log().info("Ratio {} removes {} of the {}.", trial.ratio, trial.cut.size(), ranking_.size());
    if (trial.cut.layers_held > 0) {
      log().info("So that none is emptied, {} kept more than the ratio would leave.",
                 counted(trial.cut.layers_held, "layer"));
    }
    if (trial.calibration_dropped) {
      log().info("The folded running statistics stay: recomputed ones scored worse.");
    }
    log().info("{}", comparison(before_, trial.score));
  }

  void object_to(const Trial& trial) const {
    const std::string objection = fmt::format(
        "AP50 falls from {:.4f} to {:.4f}, by more than --max-drop {}.\n{}", before_.ap50(),
        trial.score.ap50(), options_->max_drop, cause_of_loss(recipe(), ranking_, method_, trial));
    if (!options_->force) {
      throw BadInput("Refusing to prune: {}\nNothing was written; --force writes it all the same.",
                     objection);
    }
    log().warn("{}", objection);
  }

  /// The model's own schedule, from the pruned weights and without what does not fit them.
  config::Recipe fine_tuning_recipe(const Trial& trial) const {
    const fs::path out = fs::weakly_canonical(fs::absolute(options_->out));
    config::Settings changes = darknet::settings_of(trial.model.network);
    for (const char* change :
         {"sparsity.strength=0", "freeze.layers=null", "freeze.except=null", "distill.weight=0"}) {
      changes.push_back(config::parse_override(change));
    }
    if (is_set_for_testing()) {
      changes.push_back(config::parse_override(fmt::format("batch={}", kDarknetBatch)));
    }
    if (!trial.cut.blocks.empty()) {
      // These pick layers by number, and the numbers have moved.
      changes.push_back(config::parse_override("optimizer.lr_factors=[]"));
      changes.push_back(config::parse_override("optimizer.decays=[]"));
    }
    changes.push_back({"model.weights", {.items = {out / store::kCheckpointFile}}, "prune"});
    changes.push_back({"distill.teacher", {.items = {out / kUnprunedFile}}, "prune"});
    for (const config::Setting& setting : darknet::settings_of(original_.network)) {
      if (setting.key == "model.layers")
        changes.push_back({"distill.layers", setting.value, "prune"});
    }
    return changed(recipe(), changes);
  }

  void write(const Trial& trial, store::JobRecord record) const {
    const data::Dataset& dataset = loaded_.dataset;
    store::Checkpoint start{
        .history = {.exact = named_.checkpoint.history.exact && loaded_.hardware.exact,
                    .recipe = fine_tuning_recipe(trial).yaml()},
        .environment = {dataset.hash(), dataset.class_names(), loaded_.hardware.platform,
                        dataset.class_ids()},
        .training_images = loaded_.training_images};
    store::Checkpoint unpruned = start;
    unpruned.threshold = named_.checkpoint.threshold;
    unpruned.history.recipe = recipe().yaml();
    unpruned.state = as_state(original_.tensors);
    unpruned.history.fingerprint = store::fingerprint(unpruned.state);
    record.provenance["pruned_from"] = unpruned.history.fingerprint;
    record.provenance["prune_ratio"] = fmt::format("{}", trial.ratio);
    record.provenance["prune_method"] = name_of(method_);

    folder_->begin(std::move(start), std::move(record), false, loaded_.task.get());
    unpruned.encode().save(options_->out / kUnprunedFile);
    const run::Evaluation& evaluation = trial.score.evaluation;
    folder_->record_evaluation(evaluation.metrics, loaded_.task->score(evaluation.metrics),
                               evaluation.details, scored_);
    folder_->save(store::kBestFile, as_state(trial.model.tensors));
    folder_->save(store::kCheckpointFile, as_state(trial.model.tensors));
    folder_->end(store::Status::done);
    log().info(
        "Wrote {0}. Fingerprint {1}\nTo fine-tune it: lockstep train {2} --data DIR --out RUN\n"
        "With --set distill.weight=1 it also learns from the unpruned model.",
        options_->out.string(), folder_->fingerprint(), (options_->out / "recipe.yaml").string());
    if (is_set_for_testing()) {
      log().info("The model's batch of 1 is for testing, so that recipe has {}.", kDarknetBatch);
    }
  }

  const PruneOptions* options_;
  run::NamedModel named_;
  /// Null but on rank 0.
  std::unique_ptr<run::RunFolder> folder_;
  run::LoadedModel loaded_;
  Detector original_;
  PruneMethod method_;
  Ranking ranking_;
  ModelScore before_;
  /// On rank 0.
  store::Scored scored_;
};

}  // namespace

void prune(const run::Job& job, const PruneOptions& options) {
  job.log->record(job.command_line);
  Pruning(job, options).run();
}

}  // namespace lockstep::tools
