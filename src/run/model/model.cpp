#include "lockstep/run/model/model.hpp"

#include "lockstep/io/weights.hpp"
#include "lockstep/run/data/held_out.hpp"
#include "lockstep/run/data/image_bits.hpp"
#include "lockstep/run/model/loading.hpp"
#include "lockstep/run/recipe/recipe.hpp"

#include "run/data/data_keys.hpp"
#include "run/model/anchors.hpp"
#include "run/model/run_model.hpp"
#include "run/recipe/idle_settings.hpp"
#include "run/recipe/stored_limits.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;

/// The checkpoint that MODEL names, or none for a recipe.
std::optional<store::Checkpoint> checkpoint_named(const fs::path& model, Log& log) {
  if (io::names_weights(model.string()) && !fs::is_directory(model)) {
    throw BadInput(
        "{0} holds weights but no recipe. Name the recipe or the peer's config as MODEL, with "
        "--set model.weights={0}.",
        model.string());
  }
  if (!fs::is_directory(model) && !names_checkpoint(model)) return std::nullopt;
  return read_model_file(model, log);
}

config::Recipe recipe_of_checkpoint(const Job& job, const std::string& yaml,
                                    const fs::path& model) {
  const std::string source = "the recipe in " + model.string();
  const config::Recipe trained = parse_recipe(yaml, source);
  // Evaluation sums nothing over the batch, so it need not depend on the rank count.
  std::vector<std::string> overrides = job.overrides;
  if (trained.text("lanes") == "ranks") overrides.insert(overrides.begin(), "lanes=auto");
  config::Recipe recipe = parse_recipe(yaml, source, overrides);
  if (recipe.text("model.weights") != trained.text("model.weights")) {
    throw BadInput("{} has its own weights. To evaluate others, name a recipe as MODEL.",
                   model.string());
  }
  return recipe;
}

RecipeFile recipe_with_weights(const Job& job, const fs::path& file, Use use) {
  RecipeFile opened = open_recipe(job, file, use);
  if (opened.recipe.text("model.weights") == kNoWeights) {
    throw BadInput(
        "{} names no weights to evaluate. Add --set model.weights=FILE, or name a run or a "
        "checkpoint.",
        file.string());
  }
  return opened;
}

tasks::ClassLayout layout_of(const NamedModel& model) {
  return tasks::make_task(model.file.recipe, {1})->class_layout();
}

/// Collective. Gives all ranks the model's classes, and a recipe's weights.
void share(NamedModel& model) {
  const Job& job = model.file.job;
  if (model.trained) {
    const store::Environment& known = model.checkpoint.environment;
    model.weights.classes = {known.class_names, known.class_ids};
    broadcast(*job.world, model.weights.classes);
  } else {
    model.weights = share_weights(job, model.file.recipe, kWeightsKey);
    adopt_image_bits(model.file.recipe, model.weights.image_bits);
    adopt_anchors(job, model.file.recipe, model.weights);
  }
}

/// Requires the model to know all classes that are `wanted`, and gives its others.
ClassNames classes_besides(const NamedModel& model, const ClassNames& wanted) {
  const ClassNames& known = model.weights.classes.names;
  if (model.trained) {
    require_classes(model.path.string(), known, wanted);
  } else if (matches_by_name(model.weights, wanted)) {
    require_classes(model.file.recipe, kWeightsKey, model.weights, wanted);
  } else {
    return {};
  }
  return new_classes(wanted, known);
}

/// Collective. The data's classes come first, so that its labels index them.
ClassNames classes_to_score(NamedModel& model, ClassNames classes) {
  share(model);
  const tasks::ClassLayout layout = layout_of(model);
  // Identities are told apart by their features, without the classifier that training used.
  if (layout.identities) return model.trained ? model.weights.classes.names : classes;
  require_names_to_score(model.weights, classes);
  const ClassNames others = classes_besides(model, classes);
  if (layout.exclusive) classes.insert(classes.end(), others.begin(), others.end());
  return classes;
}

const Job& job_with_data(const NamedModel& model) {
  if (model.file.job.data.empty()) throw BadInput("--data DIR is missing.");
  return model.file.job;
}

data::Dataset dataset_for(const RecipeFile& file, Use use) {
  if (use == Use::training) return open_dataset(file.job, file.recipe);
  return for_evaluation(open_packed(file.job, file.recipe), file.recipe, *file.job.log);
}

/// A checkpoint's recipe describes the dataset that it trained on, and the job may have another.
std::string for_the_jobs_data(const Job& job, const std::string& yaml, const fs::path& model) {
  if (yaml.empty() || job.data.empty()) return yaml;
  const auto overrides = overrides_for_other_data(recipe_of_checkpoint(job, yaml, model),
                                                  RecipeOrigin::checkpoint, job.data);
  if (overrides.empty()) return yaml;
  job.log->info("{}", describe_other_data(overrides));
  return parse_recipe(yaml, "the recipe in " + model.string(), overrides).yaml();
}

/// None if MODEL is a recipe.
std::optional<NamedModel> find_trained(const Job& job, const fs::path& model) {
  store::Checkpoint checkpoint;
  const std::string recipe = job.world->on_root([&] {
    checkpoint = checkpoint_named(model, *job.log).value_or(store::Checkpoint());
    return for_the_jobs_data(job, recipe_without_default_limits(checkpoint), model);
  });
  if (recipe.empty()) return std::nullopt;
  std::erase_if(checkpoint.state,
                [](const auto& entry) { return !entry.first.starts_with("model/"); });
  job.world->broadcast(std::as_writable_bytes(std::span(&checkpoint.threshold, 1)));
  return NamedModel{{recipe_of_checkpoint(job, recipe, model), job}, true, std::move(checkpoint)};
}

Classes standalone_classes(NamedModel& model) {
  share(model);
  if (model.trained) return model.weights.classes;
  const Job& job = model.file.job;
  Classes classes;
  if (job.data.empty()) {
    do_on_root(*job.world,
               [&] { classes = classes_of_weights(model.file, model.path, model.weights); });
    broadcast(*job.world, classes);
  } else {
    const data::Dataset dataset = open_packed(job, model.file.recipe);
    classes = {dataset.class_names(), dataset.class_ids()};
  }
  if (layout_of(model).identities) return classes;
  // The data has no order or ids for classes that it lacks.
  return classes_besides(model, classes.names).empty() ? classes : model.weights.classes;
}

std::unique_ptr<Trainer> with_weights(NamedModel& model, const tasks::Task& task,
                                      const ClassNames& classes, const Hardware& hardware) {
  const config::Recipe& recipe = model.file.recipe;
  const Job& job = model.file.job;
  auto trainer = make_trainer(job, recipe, task, hardware, Purpose::evaluation);
  if (!model.trained) {
    const Loading loading = task.class_layout().identities ? Loading::for_features : Loading::whole;
    NamedTensors tensors = std::exchange(model.weights.tensors, {});
    Weights weights = model.weights;
    weights.tensors = std::move(tensors);
    load_weights(recipe, std::move(weights), classes, loading, *trainer, *job.log);
    return trainer;
  }
  NamedTensors state = std::exchange(model.checkpoint.state, {});
  broadcast(*job.world, state);
  if (const ClassNames& known = model.weights.classes.names; known != classes) {
    ClassRows(recipe).arrange(state, known, classes);
    job.log->info("The model's {} classes are matched to the data's by name.", known.size());
  }
  trainer->restore(std::move(state));
  return trainer;
}

}  // namespace

std::optional<double> NamedModel::threshold() const {
  for (const char* key : {"nms.min_score", "nms.post_score", "output.min_score"}) {
    if (file.recipe.has(key) && file.recipe.origin(key) == "--set") return std::nullopt;
  }
  return trained ? checkpoint.threshold : weights.threshold;
}

NamedModel read_model(const Job& job, const fs::path& model, Use use) {
  std::optional<NamedModel> trained = find_trained(job, model);
  NamedModel named =
      trained ? std::move(*trained) : NamedModel{recipe_with_weights(job, model, use)};
  named.path = model;
  const config::Recipe& recipe = named.file.recipe;
  check_idle_settings(recipe);
  if (named.trained && use == Use::inference && recipe.has("data.class_list") &&
      recipe.origin("data.class_list") == "--set") {
    throw BadInput("data.class_list has no effect on {}, which names its classes. Leave it out.",
                   model.string());
  }
  return named;
}

// In evaluation each rank works on its own, so the recipe's lanes set no limit.
LoadedModel::LoadedModel(NamedModel& model, Use use)
    : hardware(
          choose_hardware(job_with_data(model), model.file.recipe,
                          use == Use::training ? std::nullopt : std::optional(comm::Lanes(1, 1)))),
      dataset(dataset_for(model.file, use)),
      classes(classes_to_score(model, dataset.class_names())),
      task(tasks::make_task(model.file.recipe, {std::ssize(classes), &dataset})) {
  if (!model.trained) adopt_image_bits(model.file.recipe, dataset.image_bits());
  follow_image_bits(dataset, model.file.recipe, *model.file.job.log);
  task->check_evaluation();
  do_on_root(*model.file.job.world, [&] {
    training_images = model.trained ? training_images_of(model.checkpoint, dataset)
                                    : training_images_of(model.weights, dataset);
  });
  trainer = with_weights(model, *task, classes, hardware);
}

// Each rank works on its own, so the recipe's lanes set no limit.
StandaloneModel::StandaloneModel(NamedModel& model)
    : hardware(choose_hardware(model.file.job, model.file.recipe, comm::Lanes(1, 1))),
      classes(standalone_classes(model)),
      task(tasks::make_task(model.file.recipe, {std::ssize(classes.names)})),
      trainer(with_weights(model, *task, classes.names, hardware)) {}

}  // namespace lockstep::run
