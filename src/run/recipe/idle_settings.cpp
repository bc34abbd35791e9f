#include "run/recipe/idle_settings.hpp"

#include <algorithm>
#include <array>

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

/// Puts questions to a recipe. A key that its task lacks meets no condition.
struct Conditions {
  const config::Recipe* recipe;

  Condition is(std::string_view key, const KeyNames& values) const {
    return {recipe->has(key) && std::ranges::count(values, recipe->text(key)) > 0,
            fmt::format("{} is {}", key, fmt::join(values, " or "))};
  }
  Condition above(double least, const KeyNames& keys) const {
    const auto exceeds = [&](auto key) { return recipe->has(key) && recipe->number(key) > least; };
    return {std::ranges::any_of(keys, exceeds),
            fmt::format("{} is above {}", fmt::join(keys, " or "), least)};
  }
  Condition positive(const KeyNames& keys) const { return above(0, keys); }
  Condition given(const KeyNames& keys) const {
    return {std::ranges::any_of(keys, [&](auto key) { return recipe->has(key); }),
            fmt::format("{} is set", fmt::join(keys, " or "))};
  }
  Condition backbone_is(std::string_view family) const {
    return {recipe->text("model.backbone").starts_with(family),
            fmt::format("model.backbone is a {}", family)};
  }
};

std::vector<Dependence> common_dependences(const Conditions& when) {
  const Condition falls = when.is("schedule.kind", {"cosine", "polynomial"});
  const Condition waits = when.is("schedule.form", {"fast-reid"});
  return {
      {{"schedule.gamma", "schedule.gammas"}, when.is("schedule.kind", {"step"})},
      {{"schedule.final_lr", "schedule.end_step"}, falls},
      {{"schedule.delay_steps", "schedule.delay_epochs"}, waits.holds ? waits : falls},
      {{"schedule.power"}, when.is("schedule.kind", {"polynomial"})},
      {{"schedule.warmup_kind", "schedule.warmup_factor"},
       when.positive(
           {"schedule.warmup_steps", "schedule.warmup_epochs", "schedule.warmup_fraction"})},
      {{"ema."}, when.positive({"ema.decay"})},
      {{"swa."}, when.given({"swa.start"})},
      {{"swa.final_lr"}, when.given({"swa.lr_factor"})},
      {{"optimizer.momentum", "optimizer.nesterov"}, when.is("optimizer.kind", {"sgd", "lars"})},
      {{"optimizer.betas", "optimizer.epsilon"}, when.is("optimizer.kind", {"adam"})},
      {{"optimizer.trust"}, when.is("optimizer.kind", {"lars"})},
      {{"optimizer.clip_each"}, when.positive({"optimizer.clip_norm"})},
      {{"freeze.steps"}, when.given({"freeze.layers", "freeze.except"})},
      {{"gradients.rank"}, when.is("gradients.compression", {"powersgd"})},
  };
}

/// Of `classify` and `reid`.
std::vector<Dependence> label_dependences(const Conditions& when) {
  return {
      {{"augment.auto_form", "augment.auto_decay_steps"}, when.positive({"augment.auto"})},
      {{"augment.crop_from", "augment.crop_area", "augment.crop_ratio"},
       when.is("augment.resized_crop", {"true"})},
      {{"augment.pad_mode"}, when.positive({"augment.pad"})},
      {{"augment.brightness", "augment.contrast", "augment.saturation", "augment.hue"},
       when.positive({"augment.jitter"})},
      {{"augment.mix_form"}, when.positive({"augment.mix"})},
      {{"augment.erase_area", "augment.erase_form", "augment.erase_value"},
       when.positive({"augment.erase"})},
      {{"model.non_local"}, when.is("model.architecture", {"baseline"})},
      {{"model.non_local"}, when.is("model.backbone", {"resnet50", "resnet101"})},
      {{"model.classifier_margin"}, when.is("model.classifier", {"cos", "arc", "circle"})},
      {{"loss.focal."}, when.positive({"loss.focal.weight"})},
      {{"loss.triplet."}, when.positive({"loss.triplet.weight"})},
      {{"loss.circle."}, when.positive({"loss.circle.weight"})},
      {{"loss.cosface."}, when.positive({"loss.cosface.weight"})},
      {{"loss.memory."}, when.positive({"loss.memory.weight"})},
      {{"eval.aqe."}, when.is("eval.aqe.enabled", {"true"})},
      {{"eval.rerank."}, when.is("eval.rerank.enabled", {"true"})},
  };
}

std::vector<Dependence> detection_dependences(const Conditions& when) {
  const auto listed = [&](std::string_view transform) {
    constexpr const char* kList = "augment.transforms";
    // Darknet's augmentation has no such list.
    return Condition{
        !when.recipe->has(kList) || std::ranges::count(when.recipe->texts(kList), transform) > 0,
        fmt::format("{} has {}", kList, transform)};
  };
  return {
      {{"augment.multiscale_every", "augment.multiscale_unit", "augment.largest_steps"},
       when.above(1, {"augment.multiscale"})},
      {{"augment.mixup."}, listed("mixup")},
      {{"augment.distort."}, listed("distort")},
      {{"augment.expand."}, listed("expand")},
      {{"augment.crop."}, listed("crop")},
      {{"augment.flip"}, listed("flip")},
      {{"loss.iou."}, when.positive({"loss.iou.weight"})},
      {{"loss.iou_aware."}, when.given({"model.iou_aware"})},
      {{"distill.teacher"}, when.positive({"distill.weight"})},
      {{"eval.iou"}, when.is("eval.metric", {"voc11", "voc", "paddle_integral"})},
      {{"nms.iou"}, when.is("nms.kind", {"greedy", "diou"})},
      {{"nms.beta"}, when.is("nms.kind", {"diou"})},
      {{"nms.post_score", "nms.sigma"}, when.is("nms.kind", {"matrix"})},
  };
}

std::vector<Dependence> text_dependences(const Conditions& when) {
  return {
      {{"augment.crop_tries", "augment.crop_side"}, when.is("augment.crop", {"between_words"})},
      {{"augment.on_text"}, when.is("augment.crop", {"window"})},
      {{"model.width"}, when.backbone_is("resnet")},
      {{"model.scale"}, when.backbone_is("mobilenet")},
      {{"loss.negative_ratio"}, when.is("loss.probability.kind", {"mined"})},
      {{"eval.short_side", "eval.long_side"},
       {!when.recipe->has("eval.size"), "eval.size is null"}},
  };
}

std::vector<Dependence> dependences(const config::Recipe& recipe) {
  const std::string& task = recipe.text("task");
  auto* of_task = label_dependences;
  if (task == "detect") of_task = detection_dependences;
  if (task == "text") of_task = text_dependences;
  std::vector<Dependence> all = common_dependences({&recipe});
  std::ranges::move(of_task({&recipe}), std::back_inserter(all));
  return all;
}

/// The keys that have a value other than their default.
std::vector<std::string> chosen_keys(const config::Recipe& recipe) {
  config::Settings least;
  for (const char* key : {"task", "model.backbone"}) {
    least.push_back({key, {.items = {recipe.text(key)}}, recipe.origin(key)});
  }
  std::vector<std::string> keys = differing_keys(resolve_recipe(least), recipe);
  std::erase_if(keys, [&](const std::string& key) { return !recipe.has(key); });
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
  constexpr std::array kOfTraining{
      "augment.",  "checkpoint_every", "distill.", "ema.",       "epochs",      "eval_every",
      "freeze.",   "gradients.",       "loss.",    "optimizer.", "precise_bn.", "sampler.",
      "schedule.", "sparsity.",        "steps",    "swa.",       "target",      "tuned_for."};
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
