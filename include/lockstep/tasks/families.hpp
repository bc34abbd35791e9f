#pragma once

#include <string>
#include <vector>

#include "lockstep/config/key.hpp"

namespace lockstep::tasks {

/// Models of one task that have keys of their own.
struct FamilyKeys {
  std::string name;
  /// The values of `model.backbone` that choose it.
  std::vector<std::string> backbones;
  /// One that the task has too takes its place.
  std::vector<config::Key> keys;
};

/// Empty for most tasks.
std::vector<FamilyKeys> task_families(const std::string& task);

/// task_keys, and those of the family that has `backbone`.
std::vector<config::Key> model_keys(const std::string& task, const std::string& backbone);

}  // namespace lockstep::tasks
