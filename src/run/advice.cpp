#include "run/advice.hpp"

#include <cmath>
#include <optional>

#include <fmt/ranges.h>

#include "lockstep/base/numbers.hpp"
#include "lockstep/nn/selection.hpp"
#include "lockstep/run/words.hpp"

namespace lockstep::run {
namespace {

using Doubt = std::optional<std::string>;

/// The longest published schedule among our models is DBNet's 1,200 epochs.
constexpr double kTooManyEpochs = 2000;
constexpr double kUsualEpochs = 300;

double epochs_of(const config::Recipe& recipe, const Schedule& schedule, Index images) {
  return real(schedule.steps() * recipe.integer("batch")) / real(images);
}

/// The settings of the same schedule, `factor` times as long.
std::string stretched(const config::Recipe& recipe, const Schedule& schedule, double factor) {
  const auto scaled = [&](Index steps) { return std::max(1L, std::lround(real(steps) * factor)); };
  std::string settings = fmt::format("--set steps={}", scaled(schedule.steps()));
  if (recipe.has("schedule.warmup_steps") && schedule.warmup_steps() > 0) {
    settings += fmt::format(" --set schedule.warmup_steps={}", scaled(schedule.warmup_steps()));
  }
  std::vector<Index> milestones;
  for (const Schedule::Drop& drop : schedule.drops()) milestones.push_back(scaled(drop.after));
  if (milestones.empty()) return settings;
  return fmt::format("{} --set 'schedule.milestone_steps=[{}]'", settings,
                     fmt::join(milestones, ","));
}

Doubt too_long(const config::Recipe& recipe, const Schedule& schedule, Index images) {
  const double epochs = epochs_of(recipe, schedule, images);
  if (epochs <= kTooManyEpochs) return {};
  return fmt::format(
      "The schedule shows each of the {} images {:.0f} times, so it was probably made for a larger "
      "dataset. For {:.0f} epochs: {}",
      images, epochs, kUsualEpochs, stretched(recipe, schedule, kUsualEpochs / epochs));
}

Doubt mostly_warm_up(const Schedule& schedule) {
  if (2 * schedule.warmup_steps() <= schedule.steps()) return {};
  return fmt::format(
      "The warm-up of {} is most of the run's {}, or more. For a tenth: "
      "--set schedule.warmup_steps={}",
      counted(schedule.warmup_steps(), "step"), schedule.steps(), schedule.steps() / 10);
}

Doubt idle_milestones(const config::Recipe& recipe, const Schedule& schedule) {
  if (schedule.drops().empty()) return {};
  if (recipe.text("schedule.kind") != "step") {
    return "schedule.milestones has no effect unless schedule.kind is step.";
  }
  for (const Schedule::Drop& drop : schedule.drops()) {
    if (drop.after < schedule.steps()) return {};
  }
  return fmt::format(
      "The rate never drops: the first milestone is at step {}, and the run ends at {}.",
      schedule.drops().front().after, schedule.steps());
}

Doubt never_thawed(const config::Recipe& recipe, const Schedule& schedule) {
  const Index frozen = nn::Freezing(recipe).end();
  if (frozen < schedule.steps()) return {};
  return fmt::format(
      "The frozen layers never train: they are frozen for {}, and the run has {}. For a tenth: "
      "--set freeze.steps={}",
      counted(frozen, "step"), schedule.steps(), schedule.steps() / 10);
}

Doubt never_averaged(const config::Recipe& recipe, const Schedule& schedule) {
  if (!recipe.has("swa.start")) return {};
  const Index first = recipe.integer("swa.start") + recipe.integer("swa.period");
  if (first <= schedule.steps()) return {};
  return fmt::format(
      "SWA averages nothing: its first period ends at step {}, and the run at {}. Lower swa.start "
      "or swa.period.",
      first, schedule.steps());
}

Doubt unmatched_rate(const config::Recipe& recipe, double batch_ratio) {
  if (!recipe.has("tuned_for.lr")) return {};
  const double rate = recipe.number("optimizer.lr");
  if (rate != recipe.number("tuned_for.lr")) return {};
  const bool adam = recipe.text("optimizer.kind") == "adam";
  return fmt::format(
      "The rate {} was chosen for a batch of {}, and the batch is {}. Scaled {}: "
      "--set optimizer.lr={:.3g}",
      rate, recipe.integer("tuned_for.batch"), recipe.integer("batch"),
      adam ? "by the square root, for Adam" : "in proportion",
      rate * (adam ? std::sqrt(batch_ratio) : batch_ratio));
}

Doubt unmatched_length(const config::Recipe& recipe, const Schedule& schedule, double batch_ratio) {
  if (!recipe.has("steps") || !recipe.has("tuned_for.steps") ||
      recipe.integer("steps") != recipe.integer("tuned_for.steps")) {
    return {};
  }
  return fmt::format(
      "The {} steps were chosen for a batch of {}, so at {} the run sees {:.3g} times as many "
      "images. To see as many: {}",
      schedule.steps(), recipe.integer("tuned_for.batch"), recipe.integer("batch"), batch_ratio,
      stretched(recipe, schedule, 1 / batch_ratio));
}

}  // namespace

std::string explain_schedule(const config::Recipe& recipe, const Schedule& schedule, Index images) {
  const Index batch = recipe.integer("batch");
  const double epochs = epochs_of(recipe, schedule, images);
  return fmt::format("At a batch of {}, that is {} epochs and {} images seen.{}", batch,
                     fmt::format("{:.{}f}", epochs, epochs < 10 ? 2 : 0), schedule.steps() * batch,
                     recipe.has("steps")
                         ? " The length is in steps, so a larger batch takes longer, not less."
                         : "");
}

std::vector<std::string> schedule_doubts(const config::Recipe& recipe, const Schedule& schedule,
                                         Index images) {
  const Doubt length = too_long(recipe, schedule, images);
  std::vector<Doubt> all{length, mostly_warm_up(schedule), idle_milestones(recipe, schedule),
                         never_thawed(recipe, schedule), never_averaged(recipe, schedule)};
  if (recipe.has("tuned_for.batch") &&
      recipe.integer("tuned_for.batch") != recipe.integer("batch")) {
    const double ratio = real(recipe.integer("batch")) / real(recipe.integer("tuned_for.batch"));
    all.push_back(unmatched_rate(recipe, ratio));
    // A length for another dataset is not worth matching.
    if (!length) all.push_back(unmatched_length(recipe, schedule, ratio));
  }
  std::vector<std::string> doubts;
  for (const Doubt& doubt : all) {
    if (doubt) doubts.push_back(*doubt);
  }
  return doubts;
}

}  // namespace lockstep::run
