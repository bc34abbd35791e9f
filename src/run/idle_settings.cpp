#include "run/idle_settings.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/run/recipe.hpp"

namespace lockstep::run {
namespace {

using KeyNames = std::vector<std::string_view>;

struct Condition {
  bool holds = false;
  std::string words;
};

struct Dependence {
  /// One that ends with a dot stands for all keys below it.
  KeyNames keys;
  Condition condition;

  bool covers(const std::string& key) const {
    // A switch lies among the keys that it switches on.
    if (condition.words.starts_with(key + ' ')) return false;
    return std::ranges::any_of(keys, [&](std::string_view name) {
      return name.ends_with('.') ? key.starts_with(name) : key == name;
    });
  }
};

std::vector<Dependence> dependences(const config::Recipe& recipe) {
  const auto is = [&](std::string_view key, const KeyNames& values) {
    return Condition{recipe.has(key) && std::ranges::count(values, recipe.text(key)) > 0,
                     fmt::format("{} is {}", key, fmt::join(values, " or "))};
  };
  const auto positive = [&](const KeyNames& keys) {
    const auto above_zero = [&](auto key) { return recipe.has(key) && recipe.number(key) > 0; };
    return Condition{std::ranges::any_of(keys, above_zero),
                     fmt::format("{} is above 0", fmt::join(keys, " or "))};
  };
  const auto given = [&](const KeyNames& keys) {
    return Condition{std::ranges::any_of(keys, [&](auto key) { return recipe.has(key); }),
                     fmt::format("{} is set", fmt::join(keys, " or "))};
  };
  return {
      {{"schedule.gamma", "schedule.gammas"}, is("schedule.kind", {"step"})},
      {{"schedule.final_lr", "schedule.delay_steps", "schedule.delay_epochs", "schedule.end_step"},
       is("schedule.kind", {"cosine", "polynomial"})},
      {{"schedule.power"}, is("schedule.kind", {"polynomial"})},
      {{"schedule.warmup_kind", "schedule.warmup_factor"},
       positive({"schedule.warmup_steps", "schedule.warmup_epochs", "schedule.warmup_fraction"})},
      {{"ema."}, positive({"ema.decay"})},
      {{"swa."}, given({"swa.start"})},
      {{"swa.final_lr"}, given({"swa.lr_factor"})},
      {{"optimizer.momentum", "optimizer.nesterov"}, is("optimizer.kind", {"sgd", "lars"})},
      {{"optimizer.betas", "optimizer.epsilon"}, is("optimizer.kind", {"adam"})},
      {{"optimizer.trust"}, is("optimizer.kind", {"lars"})},
      {{"optimizer.clip_each"}, positive({"optimizer.clip_norm"})},
      {{"freeze.steps"}, given({"freeze.layers", "freeze.except"})},
      {{"gradients.rank"}, is("gradients.compression", {"powersgd"})},
      {{"augment.auto_form", "augment.auto_decay_steps"}, positive({"augment.auto"})},
      {{"augment.crop_from", "augment.crop_area", "augment.crop_ratio"},
       is("augment.resized_crop", {"true"})},
      {{"augment.pad_mode"}, positive({"augment.pad"})},
      {{"augment.mix_form"}, positive({"augment.mix"})},
      {{"augment.erase_area", "augment.erase_form", "augment.erase_value"},
       positive({"augment.erase"})},
      {{"augment.crop_tries", "augment.crop_side"}, is("augment.crop", {"between_words"})},
      {{"augment.on_text"}, is("augment.crop", {"window"})},
      {{"loss.negative_ratio"}, is("loss.probability.kind", {"mined"})},
      {{"loss.focal."}, positive({"loss.focal.weight"})},
      {{"loss.triplet."}, positive({"loss.triplet.weight"})},
      {{"loss.circle."}, positive({"loss.circle.weight"})},
      {{"loss.cosface."}, positive({"loss.cosface.weight"})},
      {{"loss.memory."}, positive({"loss.memory.weight"})},
      {{"distill.teacher"}, positive({"distill.weight"})},
      {{"eval.aqe."}, is("eval.aqe.enabled", {"true"})},
      {{"eval.rerank."}, is("eval.rerank.enabled", {"true"})},
      {{"eval.iou"}, is("eval.metric", {"voc11", "voc", "paddle_integral"})},
      {{"nms.iou"}, is("nms.kind", {"greedy", "diou"})},
      {{"nms.beta"}, is("nms.kind", {"diou"})},
      {{"nms.post_score", "nms.sigma"}, is("nms.kind", {"matrix"})},
  };
}

/// The keys that have a value other than their default.
std::vector<std::string> chosen_keys(const config::Recipe& recipe) {
  config::Settings least;
  for (const char* key : {"task", "model.backbone"}) {
    least.push_back({key, {.items = {recipe.text(key)}}, recipe.origin(key)});
  }
  std::vector<std::string> keys;
  for (const std::string& difference : differences(resolve_recipe(least), recipe)) {
    const std::string key = difference.substr(0, difference.find(':'));
    if (recipe.has(key)) keys.push_back(key);
  }
  return keys;
}

}  // namespace

std::vector<std::string> check_idle_settings(const config::Recipe& recipe) {
  const std::vector<Dependence> all = dependences(recipe);
  std::vector<std::string> sentences;
  for (const std::string& key : chosen_keys(recipe)) {
    const auto unmet = std::ranges::find_if(
        all, [&](const Dependence& one) { return !one.condition.holds && one.covers(key); });
    if (unmet == all.end()) continue;
    const std::string& origin = recipe.origin(key);
    const std::string sentence =
        fmt::format("{}: {} has no effect unless {}.", origin, key, unmet->condition.words);
    if (origin == "--set") throw BadInput("{} Set that too, or leave it out.", sentence);
    sentences.push_back(sentence);
  }
  return sentences;
}

void refuse_idle_milestones(const config::Recipe& recipe) {
  const std::string& kind = recipe.text("schedule.kind");
  for (const char* key : {"schedule.milestones", "schedule.milestone_steps"}) {
    if (kind == "step" || !recipe.has(key) || recipe.integers(key).empty()) continue;
    throw BadInput(
        "{}: {} has no effect, since schedule.kind is {}. Add --set schedule.kind=step, or do "
        "without them: --set 'schedule.milestones=[]'{}",
        recipe.origin(key), key, kind,
        recipe.has("schedule.gammas") ? " --set schedule.gammas=null" : "");
  }
}

}  // namespace lockstep::run
