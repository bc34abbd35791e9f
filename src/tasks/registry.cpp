#include "lockstep/tasks/registry.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/config/recipe.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/nn/optimizer.hpp"
#include "lockstep/tasks/packing.hpp"

#include "tasks/built_in.hpp"

namespace lockstep::tasks {
namespace {

std::vector<TaskKind> built_in_kinds() {
  return {classify_task(), reid_task(), detect_task(), text_task()};
}

std::vector<TaskKind>& kinds() {
  static std::vector<TaskKind> all = built_in_kinds();
  return all;
}

}  // namespace

const TaskKind& task_kind(const std::string& name) {
  const auto kind = std::ranges::find(kinds(), name, &TaskKind::name);
  if (kind == kinds().end()) {
    throw BadInput("there is no task '{}'; the tasks are {}", name, fmt::join(task_names(), ", "));
  }
  return *kind;
}

void register_task(TaskKind kind) {
  if (kind.name.empty() || kind.keys == nullptr || kind.make == nullptr) {
    throw Failure("register_task needs a TaskKind with a name, `keys` and `make`");
  }
  if (std::ranges::count(kinds(), kind.name, &TaskKind::name) > 0) {
    throw Failure("register_task: there is a task '{}' already", kind.name);
  }
  kinds().push_back(std::move(kind));
}

bool is_outside_task(const std::string& name) {
  return std::ranges::count(built_in_kinds(), name, &TaskKind::name) == 0;
}

std::vector<std::string> task_names() {
  std::vector<std::string> names;
  for (const TaskKind& kind : kinds()) names.push_back(kind.name);
  return names;
}

std::vector<config::Key> task_keys(const std::string& name) {
  std::vector<config::Key> keys = task_kind(name).keys();
  std::ranges::move(nn::optimizer_keys(), std::back_inserter(keys));
  return keys;
}

std::map<std::string, std::string> defaults_without_weights(const std::string& name) {
  return task_kind(name).defaults_without_weights;
}

std::unique_ptr<Task> make_task(const config::Recipe& recipe, const Problem& problem) {
  const TaskKind& kind = task_kind(recipe.text("task"));
  if (problem.dataset != nullptr && problem.dataset->labels() != kind.labels) {
    throw BadInput("the recipe's task is {}, but the dataset is laid out for {}", kind.name,
                   problem.dataset->kind());
  }
  if (problem.dataset != nullptr && problem.dataset->is_multi_label() &&
      !(recipe.has("model.multi_label") && recipe.flag("model.multi_label"))) {
    throw BadInput(
        "the dataset gives an image any number of classes, and the model only one. Train a "
        "classifier with --set model.multi_label=true");
  }
  return kind.make(recipe, problem);
}

data::PackOptions pack_options_for(const config::Recipe& recipe, data::PackOptions options) {
  if (const auto packing = task_kind(recipe.text("task")).packing) packing(recipe, options);
  return options;
}

Index training_steps(const config::Recipe& recipe, Index images) {
  if (recipe.has("steps")) return recipe.integer("steps");
  if (!recipe.has("epochs")) {
    throw BadInput("The recipe does not say how long to train. Give it `steps` or `epochs`.");
  }
  const Index batch = recipe.integer("batch");
  if (images < batch) {
    throw BadInput(
        "{}: an epoch of {} images fills no batch of {}. Lower `batch`, or give `steps`.",
        recipe.origin("epochs"), images, batch);
  }
  return recipe.integer("epochs") * (images / batch);
}

Index typical_classes(const std::string& name) {
  return task_kind(name).typical_classes;
}

}  // namespace lockstep::tasks
