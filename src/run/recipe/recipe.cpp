#include "lockstep/run/recipe.hpp"

#include <algorithm>

#include "lockstep/tasks/families.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::run {
namespace {

void append(std::vector<config::Key>& keys, const std::vector<config::Key>& more) {
  keys.insert(keys.end(), more.begin(), more.end());
}

config::Settings with_key(const config::Settings& settings, const std::string& key) {
  config::Settings found = settings;
  std::erase_if(found, [&](const config::Setting& setting) { return setting.key != key; });
  return found;
}

config::Settings parse_overrides(const std::vector<std::string>& assignments) {
  config::Settings settings;
  settings.reserve(assignments.size());
  for (const std::string& text : assignments) settings.push_back(config::parse_override(text));
  return settings;
}

}  // namespace

config::Recipe resolve_recipe(const config::Settings& settings, const config::Settings& overrides) {
  std::vector<config::Key> keys = common_keys();
  const config::Recipe head(keys, with_key(settings, "task"), with_key(overrides, "task"));
  const std::string& task = head.text("task");
  // The backbone may bring keys of its own.
  const std::string key = "model.backbone";
  std::vector<config::Key> chooser = tasks::task_keys(task);
  std::erase_if(chooser, [&](const config::Key& other) { return other.name != key; });
  const config::Recipe model(chooser, with_key(settings, key), with_key(overrides, key));
  append(keys, tasks::model_keys(task, model.has(key) ? model.text(key) : ""));
  config::Recipe recipe(keys, settings, overrides);
  if (recipe.text("model.weights") != "none") return recipe;
  for (const auto& [name, fallback] : tasks::defaults_without_weights(task)) {
    std::ranges::find(keys, name, &config::Key::name)->fallback = fallback;
  }
  return {keys, settings, overrides};
}

config::Recipe parse_recipe(const std::string& yaml, const std::string& source,
                            const std::vector<std::string>& overrides) {
  return resolve_recipe(config::parse_yaml(yaml, source), parse_overrides(overrides));
}

}  // namespace lockstep::run
