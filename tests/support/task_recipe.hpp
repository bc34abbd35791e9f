#pragma once

#include "lockstep/tasks/model_keys.hpp"

namespace lockstep::testing {

/// With the keys of its task and model, but not those of a run.
inline config::Recipe task_recipe(const std::string& yaml,
                                  const std::vector<std::string>& overrides = {}) {
  config::Settings parsed;
  for (const std::string& text : overrides) parsed.push_back(config::parse_override(text));
  return tasks::make_recipe(config::shared_keys(), config::parse_yaml(yaml, "recipe"), parsed);
}

}  // namespace lockstep::testing
