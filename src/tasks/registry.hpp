#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lockstep/config/key.hpp"
#include "lockstep/data/pack.hpp"
#include "lockstep/tasks/families.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::tasks {

struct TaskKind {
  std::string name;
  Index typical_classes = 0;
  std::vector<config::Key> (*keys)() = nullptr;
  std::unique_ptr<Task> (*make)(const config::Recipe&, const Problem&) = nullptr;
  /// Null unless it has some.
  std::vector<FamilyKeys> (*families)() = nullptr;
  /// Sets what the recipe says about how raw data is read. May be null.
  void (*packing)(const config::Recipe&, data::PackOptions&) = nullptr;
  std::map<std::string, std::string> defaults_without_weights;
};

template <class ConcreteTask>
std::unique_ptr<Task> make_as(const config::Recipe& recipe, const Problem& problem) {
  return std::make_unique<ConcreteTask>(recipe, problem);
}

TaskKind classify_task();
TaskKind reid_task();
TaskKind detect_task();
TaskKind text_task();

}  // namespace lockstep::tasks
