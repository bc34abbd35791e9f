#include "run/model/anchors.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "lockstep/base/activity.hpp"
#include "lockstep/base/error.hpp"
#include "lockstep/io/text.hpp"
#include "lockstep/tasks/detect/anchors.hpp"
#include "lockstep/tasks/detect/darknet/cfg.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::run {
namespace {

using tasks::detect::kAnchorsKey;
using tasks::detect::OpenAnchors;

/// As `--set` takes them.
template <class Sides>
std::string anchor_list(const Sides& sides) {
  return fmt::format("[{}]", fmt::join(sides, ", "));
}

config::Setting anchor_setting(const std::string& list, const std::string& origin) {
  return {kAnchorsKey, config::parse_override(fmt::format("{}={}", kAnchorsKey, list)).value,
          origin};
}

/// Empty if the weights do not say. A .weights file has them in the cfg that is named after it.
std::vector<std::string> recorded_anchors(const Weights& weights) {
  if (weights.structure && weights.structure->contains(kAnchorsKey)) {
    return anchor_setting(weights.structure->at(kAnchorsKey), "").value.items;
  }
  const auto cfg = std::filesystem::path(weights.file).replace_extension(".cfg");
  std::error_code ignored;
  if (weights.file.extension() != ".weights" || !std::filesystem::exists(cfg, ignored)) return {};
  for (const auto& section : tasks::darknet::parse_sections(io::read_text(cfg), cfg.string())) {
    const auto found = std::ranges::find(section.settings, "anchors", &config::Setting::key);
    if (found != section.settings.end()) return found->value.items;
  }
  return {};
}

std::string anchors_of_head(const OpenAnchors& open, const Weights& weights, Log& log) {
  const std::vector<std::string> recorded = recorded_anchors(weights);
  if (recorded.size() == open.published.size()) {
    log.info("The anchors are those that model.weights was trained with: {}.",
             anchor_list(recorded));
    return anchor_list(recorded);
  }
  log.info(
      "model.weights does not show its anchors, so they are taken to be the published ones: {}. If "
      "it was trained with others, give them as {}.",
      anchor_list(open.published), kAnchorsKey);
  return anchor_list(open.published);
}

std::string anchors_of_data(const OpenAnchors& open, const config::Recipe& recipe,
                            const data::Split& train, Log& log) {
  const auto fitted = tasks::detect::fit_anchors(open, recipe, train);
  if (!fitted) {
    log.info(
        "The training boxes have too few sizes to fit {} anchors, which stay as published: {}.",
        open.used.size(), anchor_list(open.published));
    return anchor_list(open.published);
  }
  log.info(
      "The anchors are fitted to {} training boxes at {}: {}. Their mean best IoU is {:.3f}, and "
      "that of the published ones {:.3f}.",
      fitted->boxes, fmt::join(recipe.integers("image.size"), "x"), anchor_list(fitted->anchors),
      fitted->overlap, fitted->published_overlap);
  return anchor_list(fitted->anchors);
}

bool has_a_head(const config::Recipe& recipe, NamedTensors tensors, Index classes) {
  const auto task = tasks::make_task(recipe, {classes});
  try {
    return !task->map_weights(std::move(tensors)).only_backbone;
  } catch (const BadInput& error) {
    throw BadInput("model.weights {}: {}", recipe.text(kWeightsKey), error.what());
  }
}

}  // namespace

void choose_anchors(const Job& job, config::Recipe& recipe, const data::Dataset& dataset) {
  const std::optional<OpenAnchors> open = tasks::detect::open_anchors(recipe);
  if (!open) return;
  const ActivityScope activity("choosing the anchors");
  const std::string list = job.world->on_root([&] {
    if (takes_weights(recipe, kWeightsKey)) {
      Weights weights = read_weights(recipe, kWeightsKey, *job.log);
      if (has_a_head(recipe, std::exchange(weights.tensors, {}),
                     std::ssize(dataset.class_names()))) {
        return anchors_of_head(*open, weights, *job.log);
      }
    }
    return anchors_of_data(*open, recipe, dataset.split("train"), *job.log);
  });
  recipe.set(anchor_setting(list, "the anchors of the weights or the data"));
}

void keep_anchors(config::Recipe& recipe, const config::Recipe& stored) {
  const std::optional<OpenAnchors> open = tasks::detect::open_anchors(recipe);
  // Another number of them is another model's, which the comparison of the recipes will tell.
  if (!open || !stored.has(kAnchorsKey) ||
      stored.numbers(kAnchorsKey).size() != open->published.size()) {
    return;
  }
  recipe.set(anchor_setting(stored.spelling(kAnchorsKey), stored.origin(kAnchorsKey)));
}

void adopt_anchors(const Job& job, config::Recipe& recipe, const Weights& weights) {
  const std::optional<OpenAnchors> open = tasks::detect::open_anchors(recipe);
  if (!open) return;
  const std::string list =
      job.world->on_root([&] { return anchors_of_head(*open, weights, *job.log); });
  recipe.set(anchor_setting(list, "the anchors of the weights"));
}

}  // namespace lockstep::run
