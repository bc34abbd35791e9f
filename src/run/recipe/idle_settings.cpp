#include "run/recipe/idle_settings.hpp"

#include <algorithm>
#include <array>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/config/faults.hpp"
#include "lockstep/run/recipe/recipe.hpp"
#include "lockstep/tasks/model_keys.hpp"

namespace lockstep::run {
namespace {

using config::Condition;
using config::Conditions;
using config::Dependence;

std::vector<Dependence> common_dependences(const Conditions& when) {
  const Condition falls = when.is("schedule.kind", {"cosine", "polynomial"});
  const Condition waits = when.is("schedule.form", {"fast-reid"});
  const Condition head_alone = when.is("freeze.backbone", {"true"});
  return {
      {{"schedule.gamma", "schedule.gammas"}, when.is("schedule.kind", {"step"})},
      {{"schedule.final_lr", "schedule.end_step"}, falls},
      {{"schedule.delay_steps", "schedule.delay_epochs"}, waits.holds ? waits : falls},
      {{"schedule.power"}, when.is("schedule.kind", {"polynomial"})},
      {{"schedule.warmup_kind", "schedule.warmup_factor"},
       when.positive(
           {"schedule.warmup_steps", "schedule.warmup_epochs", "schedule.warmup_fraction"})},
      {{"patience"}, when.positive({"eval_every", "eval_every_epochs"})},
      {{"ema."}, when.positive({"ema.decay"})},
      {{"ema.ramp_steps"}, when.is("ema.ramp", {"exponential"})},
      {{"swa."}, when.given({"swa.start"})},
      {{"swa.final_lr"}, when.given({"swa.lr_factor"})},
      {{"optimizer.momentum", "optimizer.nesterov"}, when.is("optimizer.kind", {"sgd", "lars"})},
      {{"optimizer.betas", "optimizer.epsilon"}, when.is("optimizer.kind", {"adam", "adamw"})},
      {{"optimizer.trust"}, when.is("optimizer.kind", {"lars"})},
      {{"optimizer.clip_each"}, when.positive({"optimizer.clip_norm"})},
      {{"freeze.steps"},
       head_alone.holds ? head_alone : when.given({"freeze.layers", "freeze.except"})},
      {{"gradients.rank"}, when.is("gradients.compression", {"powersgd"})},
  };
}

std::vector<Dependence> dependences(const config::Recipe& recipe) {
  std::vector<Dependence> all = common_dependences({&recipe});
  std::ranges::move(tasks::model_dependences(recipe), std::back_inserter(all));
  return all;
}

/// The keys that have a value other than their default.
std::vector<std::string> chosen_keys(const config::Recipe& recipe) {
  config::Settings least;
  for (const char* key : {"task", "model.family", "model.backbone"}) {
    if (recipe.has(key)) least.push_back({key, {.items = {recipe.text(key)}}, recipe.origin(key)});
  }
  std::vector<std::string> keys = differing_keys(resolve_recipe(least), recipe);
  std::erase_if(keys, [&](const std::string& key) { return !recipe.has(key); });
  return keys;
}

}  // namespace

std::vector<std::string> check_idle_settings(const config::Recipe& recipe) {
  const std::vector<Dependence> all = dependences(recipe);
  std::vector<std::string> sentences;
  config::Faults faults;
  for (const std::string& key : chosen_keys(recipe)) {
    const auto unmet = std::ranges::find_if(
        all, [&](const Dependence& one) { return !one.condition.holds && one.covers(key); });
    if (unmet == all.end()) continue;
    const std::string& origin = recipe.origin(key);
    const std::string sentence =
        fmt::format("{}: {} has no effect unless {}.", origin, key, unmet->condition.words);
    if (origin == "--set") faults.add(sentence + " Set that too, or leave it out.");
    sentences.push_back(sentence);
  }
  faults.throw_if_any();
  return sentences;
}

void refuse_idle_milestones(const config::Recipe& recipe) {
  const std::string& kind = recipe.text("schedule.kind");
  for (const char* key : {"schedule.milestones", "schedule.milestone_steps"}) {
    if (!recipe.has(key) || recipe.integers(key).empty()) continue;
    if (kind == "step") return;
    throw BadInput(
        "{}: {} has no effect, since schedule.kind is {}. Add --set schedule.kind=step, or do "
        "without them: --set 'schedule.milestones=[]'{}",
        recipe.origin(key), key, kind,
        recipe.has("schedule.gammas") ? " --set schedule.gammas=null" : "");
  }
  if (kind != "step" || recipe.origin("schedule.kind") != "--set") return;
  throw BadInput(
      "--set: schedule.kind=step never lowers the rate without milestones. Set schedule.milestones "
      "or schedule.milestone_steps too, or --set schedule.kind=constant.");
}

void refuse_training_settings(const config::Recipe& recipe, Log& log) {
  constexpr std::array kOfTraining{"augment.",  "checkpoint_every", "distill.",    "ema.",
                                   "epochs",    "eval_every",       "freeze.",     "gradients.",
                                   "loss.",     "optimizer.",       "precise_bn.", "sampler.",
                                   "schedule.", "sparsity.",        "steps",       "swa.",
                                   "target",    "tuned_for.",       "patience"};
  std::vector<std::string> ours;
  std::vector<std::string> keys;
  for (const config::Setting& setting : config::parse_yaml(recipe.yaml(), "the recipe")) {
    const auto starts = [&](const char* start) { return setting.key.starts_with(start); };
    if (std::ranges::none_of(kOfTraining, starts)) continue;
    const std::string& origin = recipe.origin(setting.key);
    if (origin.starts_with("--set")) (origin == "--set" ? ours : keys).push_back(setting.key);
  }
  if (!ours.empty()) {
    throw BadInput(
        "--set: these act only in training, and have no effect here: {}. Leave them out.",
        fmt::join(ours, ", "));
  }
  if (keys.empty()) return;
  log.info("These act only in training, and have no effect here: {}.", fmt::join(keys, ", "));
}

}  // namespace lockstep::run
