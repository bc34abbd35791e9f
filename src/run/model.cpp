#include "run/model.hpp"

#include <algorithm>

#include "lockstep/io/weights.hpp"
#include "lockstep/run/recipe.hpp"

#include "run/weights.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;

/// The checkpoint that MODEL names, or none for a recipe.
std::optional<Checkpoint> checkpoint_named(const fs::path& model) {
  if (io::names_weights(model.string()) && !fs::is_directory(model)) {
    throw BadInput(
        "{0} holds weights but no recipe. Name the recipe or the peer's config as MODEL, with "
        "--set model.weights={0}.",
        model.string());
  }
  if (!fs::is_directory(model)) {
    return names_checkpoint(model) ? std::optional(Checkpoint::read(model)) : std::nullopt;
  }
  return Checkpoint::read(checkpoint_in(model));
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

/// Identities are told apart by their features, without the classifier that training used.
bool scores_classes(const std::string& task) {
  return task != "reid";
}

/// Labels index the class names, so these must be the ones that the model knows.
Index trained_classes(const Checkpoint& checkpoint, const data::Dataset& dataset) {
  const std::vector<std::string>& known = checkpoint.circumstances.class_names;
  const std::vector<std::string>& given = dataset.class_names();
  if (scores_classes(dataset.kind()) && known != given) {
    const auto [ours, theirs] = std::ranges::mismatch(known, given);
    throw BadInput(
        "The model was trained on other classes than the data has: {} against {}, and class {} is "
        "'{}' against '{}'.",
        known.size(), given.size(), ours - known.begin(), ours == known.end() ? "" : *ours,
        theirs == given.end() ? "" : *theirs);
  }
  return std::ssize(known);
}

/// For a recipe's weights. Collective.
void require_class_order(const RecipeFile& file, const data::Dataset& dataset) {
  if (!scores_classes(dataset.kind())) return;
  do_on_root(*file.job.world, [&] {
    const std::string fault = misordered_classes(file.recipe, dataset.class_names(), *file.job.log);
    if (!fault.empty()) throw BadInput("{} List the data's classes in the weights' order.", fault);
  });
}

Index classes_of(const NamedModel& model, const data::Dataset& dataset) {
  if (!model.trained) {
    require_class_order(model.file, dataset);
    return std::ssize(dataset.class_names());
  }
  return std::stoll(model.file.job.world->on_root(
      [&] { return std::to_string(trained_classes(model.checkpoint, dataset)); }));
}

const Job& job_with_data(const NamedModel& model) {
  if (model.file.job.data.empty()) throw BadInput("--data DIR is missing.");
  return model.file.job;
}

/// None if MODEL is a recipe.
std::optional<NamedModel> find_trained(const Job& job, const fs::path& model) {
  Checkpoint checkpoint;
  const std::string recipe = job.world->on_root([&] {
    checkpoint = checkpoint_named(model).value_or(Checkpoint());
    return checkpoint.history.recipe;
  });
  if (recipe.empty()) return std::nullopt;
  std::erase_if(checkpoint.state,
                [](const auto& entry) { return !entry.first.starts_with("model/"); });
  return NamedModel{{recipe_of_checkpoint(job, recipe, model), job}, true, std::move(checkpoint)};
}

void broadcast_texts(comm::World& world, std::vector<std::string>& texts) {
  texts.resize(std::stoull(world.broadcast(std::to_string(texts.size()))));
  for (std::string& text : texts) text = world.broadcast(std::move(text));
}

Classes standalone_classes(const NamedModel& model) {
  const Job& job = model.file.job;
  if (!model.trained && !job.data.empty()) {
    const data::Dataset dataset = open_dataset(job, model.file.recipe);
    require_class_order(model.file, dataset);
    return {dataset.class_names(), dataset.class_ids()};
  }
  const Circumstances& known = model.checkpoint.circumstances;
  Classes classes{known.class_names, known.class_ids};
  if (!model.trained) {
    do_on_root(*job.world, [&] { classes = classes_of_weights(model.file, model.path); });
  }
  broadcast_texts(*job.world, classes.names);
  broadcast_texts(*job.world, classes.ids);
  return classes;
}

std::unique_ptr<Trainer> with_weights(NamedModel& model, const tasks::Task& task,
                                      const Hardware& hardware) {
  const config::Recipe& recipe = model.file.recipe;
  const Job& job = model.file.job;
  auto trainer = make_trainer(job, recipe, task, hardware, Purpose::evaluation);
  if (model.trained) {
    broadcast(*job.world, model.checkpoint.state);
    trainer->restore(std::exchange(model.checkpoint.state, {}));
  } else {
    load_weights(job, recipe.text("model.weights"), *trainer,
                 /*whole=*/scores_classes(recipe.text("task")));
  }
  return trainer;
}

}  // namespace

NamedModel read_model(const Job& job, const fs::path& model, Use use) {
  std::optional<NamedModel> trained = find_trained(job, model);
  NamedModel named =
      trained ? std::move(*trained) : NamedModel{recipe_with_weights(job, model, use)};
  named.path = model;
  return named;
}

LoadedModel::LoadedModel(NamedModel& model, const std::optional<comm::Lanes>& lanes)
    : hardware(choose_hardware(job_with_data(model), model.file.recipe, lanes)),
      dataset(open_dataset(model.file.job, model.file.recipe)),
      classes(classes_of(model, dataset)),
      task(tasks::make_task(model.file.recipe, {classes, &dataset})) {
  task->check_evaluation();
  trainer = with_weights(model, *task, hardware);
}

// Each rank works on its own, so the recipe's lanes set no limit.
StandaloneModel::StandaloneModel(NamedModel& model)
    : hardware(choose_hardware(model.file.job, model.file.recipe, comm::Lanes(1, 1))),
      classes(standalone_classes(model)),
      task(tasks::make_task(model.file.recipe, {std::ssize(classes.names)})),
      trainer(with_weights(model, *task, hardware)) {}

}  // namespace lockstep::run
