#include "run/recipe/schedule_warnings.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/format.hpp"
#include "lockstep/base/numbers.hpp"
#include "lockstep/nn/selection.hpp"

namespace lockstep::run {
namespace {

using Doubt = std::optional<std::string>;

/// The longest published schedule among our models is DBNet's 1,200 epochs.
constexpr double kTooManyEpochs = 2000;
constexpr double kUsualEpochs = 300;
/// A peer's config with no more than these was cut down to try it out.
constexpr Index kEpochsOfATrial = 2;
/// The share of a run after which its rate usually drops for the last time.
constexpr double kUsualLastDrop = 0.8;

double epochs_of(const config::Recipe& recipe, const Schedule& schedule, Index images) {
  return real(schedule.steps() * recipe.integer("batch")) / real(images);
}

Index scaled(Index steps, double factor) {
  return std::max(1L, std::lround(real(steps) * factor));
}

bool never_drops(const Schedule& schedule) {
  return std::ranges::none_of(schedule.drops(),
                              [&](const auto& drop) { return drop.after < schedule.steps(); });
}

/// The setting for a run `factor` times as long. Milestones beyond its end are brought into it.
std::string moved_milestones(const Schedule& schedule, double factor) {
  if (never_drops(schedule)) {
    const Index last = std::ranges::max(schedule.drops(), {}, &Schedule::Drop::after).after;
    factor *= kUsualLastDrop * real(schedule.steps()) / real(last);
  }
  std::vector<Index> milestones;
  for (const auto& drop : schedule.drops()) milestones.push_back(scaled(drop.after, factor));
  return fmt::format("--set 'schedule.milestone_steps=[{}]'", fmt::join(milestones, ","));
}

/// The settings of the same schedule, `factor` times as long.
std::string stretched(const config::Recipe& recipe, const Schedule& schedule, double factor) {
  std::string settings = fmt::format("--set steps={}", scaled(schedule.steps(), factor));
  for (const char* key : {"eval_every", "schedule.warmup_steps"}) {
    if (!recipe.has(key) || recipe.integer(key) == 0) continue;
    settings += fmt::format(" --set {}={}", key, scaled(recipe.integer(key), factor));
  }
  return schedule.drops().empty() ? settings : settings + ' ' + moved_milestones(schedule, factor);
}

std::string usual_length(const config::Recipe& recipe, const Schedule& schedule, double epochs) {
  return fmt::format("For {:.0f} epochs: {}", kUsualEpochs,
                     stretched(recipe, schedule, kUsualEpochs / epochs));
}

Doubt too_long(const config::Recipe& recipe, const Schedule& schedule, Index images) {
  const double epochs = epochs_of(recipe, schedule, images);
  if (epochs <= kTooManyEpochs) return {};
  return fmt::format(
      "The schedule shows each of the {} images {:.0f} times, so it was probably made for a larger "
      "dataset. {}",
      images, epochs, usual_length(recipe, schedule, epochs));
}

Doubt mostly_warm_up(const Schedule& schedule) {
  if (2 * schedule.warmup_steps() <= schedule.steps()) return {};
  return fmt::format(
      "The warm-up of {} is most of the run's {}, or more. For a tenth: "
      "--set schedule.warmup_steps={}",
      counted(schedule.warmup_steps(), "step"), schedule.steps(), schedule.steps() / 10);
}

Doubt late_milestones(const Schedule& schedule) {
  if (schedule.drops().empty() || !never_drops(schedule)) return {};
  return fmt::format(
      "The rate never drops: the first milestone is at step {}, and the run ends at {}. At this "
      "length: {}",
      schedule.drops().front().after, schedule.steps(), moved_milestones(schedule, 1));
}

Doubt never_thawed(const config::Recipe& recipe, const Schedule& schedule) {
  const Index frozen = nn::Freezing(recipe).end();
  if (frozen < schedule.steps()) return {};
  return fmt::format(
      "The frozen layers never train: they are frozen for {}, and the run has {}. For a tenth: "
      "--set freeze.steps={}",
      counted(frozen, "step"), schedule.steps(), schedule.steps() / 10);
}

Doubt late_ema(const config::Recipe& recipe, const Schedule& schedule) {
  if (!recipe.has("ema.decay") || recipe.number("ema.decay") == 0) return {};
  if (recipe.integer("ema.start") <= schedule.steps()) return {};
  return fmt::format(
      "EMA averages nothing: it starts at step {}, and the run ends at {}. Lower ema.start.",
      recipe.integer("ema.start"), schedule.steps());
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
  const bool adam = recipe.text("optimizer.kind").starts_with("adam");
  return fmt::format(
      "The rate {} was chosen for a batch of {}, and the batch is {}. Scaled {}: "
      "--set optimizer.lr={:.3g}",
      rate, recipe.integer("tuned_for.batch"), recipe.integer("batch"),
      adam ? "by the square root, for Adam" : "in proportion",
      rate * (adam ? std::sqrt(batch_ratio) : batch_ratio));
}

Doubt unmatched_length(const config::Recipe& recipe, const Schedule& schedule, Index images,
                       double batch_ratio) {
  if (!recipe.has("steps") || !recipe.has("tuned_for.steps") ||
      recipe.integer("steps") != recipe.integer("tuned_for.steps")) {
    return {};
  }
  const double epochs = epochs_of(recipe, schedule, images);
  if (epochs / batch_ratio > kTooManyEpochs) {
    return fmt::format(
        "The {} steps were chosen for a batch of {} and a larger dataset, and are {:.0f} epochs of "
        "this one. {}",
        schedule.steps(), recipe.integer("tuned_for.batch"), epochs,
        usual_length(recipe, schedule, epochs));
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

void refuse_unfit_schedule(const config::Recipe& recipe, const Schedule& schedule) {
  const auto is_the_files = [&](const char* key) {
    return recipe.has(key) && !recipe.origin(key).starts_with("--set");
  };
  // A length in steps owes nothing to the dataset, and a run that was shortened is a trial.
  if (!is_the_files("epochs")) return;
  const bool of_a_peer = recipe.text("schedule.form") != "multiplied";
  if (of_a_peer && recipe.integer("epochs") <= kEpochsOfATrial) return;
  std::string faults;
  for (const auto& [key, what, steps] :
       {std::tuple{"schedule.warmup_steps", "The warm-up", schedule.warmup_steps()},
        {"freeze.steps", "The freezing", nn::Freezing(recipe).end()}}) {
    if (!is_the_files(key) || 2 * steps < schedule.steps()) continue;
    faults += fmt::format("\n{} lasts {}. For a tenth of the run: --set {}={}", what,
                          counted(steps, "step"), key, schedule.steps() / 10);
  }
  if (faults.empty()) return;
  throw BadInput("The recipe was made for a larger dataset: on this one, {} are only {}.{}",
                 counted(recipe.integer("epochs"), "epoch"), counted(schedule.steps(), "step"),
                 faults);
}

void refuse_late_settings(const config::Recipe& recipe, const Schedule& schedule) {
  const auto refuse = [&](const Doubt& doubt, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      if (!doubt || !recipe.has(key) || recipe.origin(key) != "--set") continue;
      throw BadInput("--set: {} has no effect. {}", key, *doubt);
    }
  };
  refuse(late_milestones(schedule), {"schedule.milestone_steps", "schedule.milestones"});
  refuse(late_ema(recipe, schedule), {"ema.start", "ema.decay"});
  refuse(never_averaged(recipe, schedule), {"swa.start", "swa.period"});
}

std::vector<std::string> schedule_warnings(const config::Recipe& recipe, const Schedule& schedule,
                                           Index images) {
  const Doubt length = too_long(recipe, schedule, images);
  std::vector<Doubt> all{length,
                         mostly_warm_up(schedule),
                         late_milestones(schedule),
                         never_thawed(recipe, schedule),
                         never_averaged(recipe, schedule),
                         late_ema(recipe, schedule)};
  if (recipe.has("tuned_for.batch") &&
      recipe.integer("tuned_for.batch") != recipe.integer("batch")) {
    const double ratio = real(recipe.integer("batch")) / real(recipe.integer("tuned_for.batch"));
    all.push_back(unmatched_rate(recipe, ratio));
    // A length for another dataset is not worth matching.
    if (!length) all.push_back(unmatched_length(recipe, schedule, images, ratio));
  }
  std::vector<std::string> doubts;
  for (const Doubt& doubt : all) {
    if (doubt) doubts.push_back(*doubt);
  }
  return doubts;
}

}  // namespace lockstep::run
