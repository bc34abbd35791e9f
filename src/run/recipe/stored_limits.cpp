#include "run/recipe/stored_limits.hpp"

#include "lockstep/run/recipe/recipe.hpp"

namespace lockstep::run {

void keep_stored_limits(config::Recipe& recipe, const config::Recipe& stored, Log& log) {
  if (recipe.text("task") != stored.text("task")) return;
  for (const char* key : {"nms.keep", "augment.max_boxes", "output.max_contours"}) {
    if (!stored.has(key) || recipe.origin(key) != "default") continue;
    recipe.set({key, {.items = {stored.text(key)}}, stored.origin(key)});
    log.info("The run keeps the {} of {} that it began with.", key, stored.text(key));
  }
}

std::string recipe_without_default_limits(const store::Checkpoint& checkpoint) {
  const std::string& yaml = checkpoint.history.recipe;
  if (checkpoint.training_images.recorded()) return yaml;
  config::Recipe recipe = parse_recipe(yaml, "the checkpoint's recipe");
  for (const auto& [key, fallback] : {std::pair{"nms.keep", 100}, {"output.max_contours", 1000}}) {
    if (recipe.has(key) && recipe.integer(key) == fallback) recipe.set({key, {}, "default"});
  }
  return recipe.yaml();
}

}  // namespace lockstep::run
