#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/config/key.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/data/pack.hpp"
#include "lockstep/tasks/model_keys.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::tasks {

/// A value of the recipe key `task`.
struct TaskKind {
  std::string name;
  /// What its datasets must have.
  data::Labels labels = data::Labels::classes;
  /// The class count of its usual dataset, for `bench` and `plan` without data.
  Index typical_classes = 10;
  /// Its recipe keys, besides those of every recipe and of the optimiser.
  std::vector<config::Key> (*keys)() = nullptr;
  std::unique_ptr<Task> (*make)(const config::Recipe&, const Problem&) = nullptr;
  /// Null unless the task has families of models.
  std::vector<FamilyKeys> (*families)() = nullptr;
  /// Sets what the recipe says about how raw data is read. May be null.
  void (*packing)(const config::Recipe&, data::PackOptions&) = nullptr;
  std::map<std::string, std::string> defaults_without_weights;
  /// By key, the defaults that take the place of a backbone's own, if it has that key.
  std::map<std::string, std::string> backbone_defaults;
  /// Says which keys have no effect in a recipe. May be null.
  config::Dependences dependences = nullptr;
};

/// Throws BadInput for an unknown task.
const TaskKind& task_kind(const std::string& name);

template <class ConcreteTask>
std::unique_ptr<Task> make_as(const config::Recipe& recipe, const Problem& problem) {
  return std::make_unique<ConcreteTask>(recipe, problem);
}

/// Lets recipes name a task of the program's own. Call it before any recipe is read. Throws a
/// Failure if the name is taken.
void register_task(TaskKind kind);

/// Whether `name` came through register_task.
bool is_outside_task(const std::string& name);

}  // namespace lockstep::tasks
