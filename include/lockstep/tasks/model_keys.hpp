#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/config/dependence.hpp"
#include "lockstep/config/recipe.hpp"

// A recipe's keys follow from its task, its family and its backbone. A family's key takes the place
// of the task's of that name, and either takes the place of a shipped backbone's. A registered
// backbone's key must not clash with them.
namespace lockstep::tasks {

/// Models of one task that have keys of their own. That task has the optional key `model.family`.
struct FamilyKeys {
  /// The value of `model.family`.
  std::string name;
  /// The family's keys, which include `model.backbone`. A recipe that names no family gets the
  /// first that takes its backbone.
  std::vector<config::Key> keys;
  /// As TaskKind's.
  std::map<std::string, std::string> backbone_defaults;
};

/// Empty for most tasks.
std::vector<FamilyKeys> task_families(const std::string& task);
/// The name of each key that some recipe of the task has, apart from the program's.
std::vector<std::string> task_key_names(const std::string& task);
/// The names of the backbones that have `key`.
std::vector<std::string> backbones_with(const std::string& key);

/// A recipe with the program's `keys`, which include `task`, and with those of the model that the
/// settings choose. Another backbone's key is BadInput, unless it is null, false or empty.
config::Recipe make_recipe(std::vector<config::Key> keys, config::Settings settings,
                           config::Settings overrides = {});

/// The dependences of the recipe's task and of its backbone.
std::vector<config::Dependence> model_dependences(const config::Recipe& recipe);

}  // namespace lockstep::tasks
