#include "lockstep/run/recipe/recipe.hpp"

#include "lockstep/tasks/model_keys.hpp"

namespace lockstep::run {
namespace {

config::Settings parse_overrides(const std::vector<std::string>& assignments) {
  config::Settings settings;
  settings.reserve(assignments.size());
  for (const std::string& text : assignments) settings.push_back(config::parse_override(text));
  return settings;
}

}  // namespace

config::Recipe resolve_recipe(const config::Settings& settings, const config::Settings& overrides) {
  return tasks::make_recipe(common_keys(), settings, overrides);
}

config::Recipe parse_recipe(const std::string& yaml, const std::string& source,
                            const std::vector<std::string>& overrides) {
  return resolve_recipe(config::parse_yaml(yaml, source), parse_overrides(overrides));
}

}  // namespace lockstep::run
