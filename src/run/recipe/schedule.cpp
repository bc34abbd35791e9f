#include "run/recipe/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "lockstep/base/error.hpp"
#include "lockstep/base/numbers.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::run {
namespace {

/// From the key `steps`, or else its rival `epochs`.
std::optional<Index> in_steps(const config::Recipe& recipe, std::string_view steps,
                              std::string_view epochs, Index steps_per_epoch) {
  if (recipe.has(epochs)) return recipe.integer(epochs) * steps_per_epoch;
  return recipe.has(steps) ? std::optional(recipe.integer(steps)) : std::nullopt;
}

Index warmup_length(const config::Recipe& recipe, Index steps, Index steps_per_epoch) {
  if (recipe.has("schedule.warmup_steps")) return recipe.integer("schedule.warmup_steps");
  if (recipe.has("schedule.warmup_epochs")) {
    return share_of(recipe.number("schedule.warmup_epochs"), steps_per_epoch);
  }
  if (!recipe.has("schedule.warmup_fraction")) return 0;
  return share_of(recipe.number("schedule.warmup_fraction"), steps);
}

/// `uncounted` steps pass before the first epoch of `schedule.milestones`.
std::vector<Schedule::Drop> drops_of(const config::Recipe& recipe, Index steps_per_epoch,
                                     Index uncounted) {
  const bool of_steps = recipe.has("schedule.milestone_steps");
  std::vector<Schedule::Drop> drops;
  for (const Index at :
       recipe.integers(of_steps ? "schedule.milestone_steps" : "schedule.milestones")) {
    drops.push_back(
        {of_steps ? at : uncounted + at * steps_per_epoch, recipe.number("schedule.gamma")});
  }
  if (!recipe.has("schedule.gammas")) return drops;
  const std::vector<double> factors = recipe.numbers("schedule.gammas");
  if (factors.size() != drops.size()) {
    throw BadInput("{}: schedule.gammas has {} factors, for {} milestones.",
                   recipe.origin("schedule.gammas"), factors.size(), drops.size());
  }
  for (std::size_t i = 0; i < drops.size(); ++i) drops[i].factor = factors[i];
  return drops;
}

double half_cosine(double part) {
  return (1 + std::cos(std::numbers::pi * part)) / 2;
}

double ratio(Index part, Index whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

bool is_multiple(Index step, Index period) {
  return period > 0 && step > 0 && step % period == 0;
}

Index multiples_within(Range steps, Index period) {
  if (period == 0 || steps.size() <= 0) return 0;
  return (steps.end - 1) / period - (std::max<Index>(steps.begin, 1) - 1) / period;
}

}  // namespace

Schedule::Schedule(const config::Recipe& recipe, Index images)
    : steps_per_epoch_(std::max<Index>(1, images / recipe.integer("batch"))),
      steps_(tasks::training_steps(recipe, images)),
      checkpoint_every_(
          in_steps(recipe, "checkpoint_every", "checkpoint_every_epochs", steps_per_epoch_)
              .value_or(0)),
      eval_every_(
          in_steps(recipe, "eval_every", "eval_every_epochs", steps_per_epoch_).value_or(0)),
      kind_(recipe.text("schedule.kind")),
      base_(recipe.number("optimizer.lr")),
      final_(recipe.number("schedule.final_lr")),
      power_(recipe.number("schedule.power")),
      by_epoch_(recipe.flag("schedule.by_epoch")),
      form_(recipe.text("schedule.form")),
      successive_(form_ == "successive" || form_ == "darknet"),
      warmup_kind_(recipe.text("schedule.warmup_kind")),
      warmup_steps_(warmup_length(recipe, steps_, steps_per_epoch_)),
      warmup_factor_(recipe.number("schedule.warmup_factor")) {
  if (recipe.has("target")) target_ = recipe.number("target");
  if (recipe.has("patience")) patience_ = recipe.integer("patience");
  // fast-reid counts an epoch that ends with the warm-up's last step.
  const bool fast_reid = form_ == "fast-reid";
  const Index warming = std::max<Index>(0, warmup_steps_ - (fast_reid ? 1 : 0));
  const Index uncounted = by_epoch_ ? warming / steps_per_epoch_ * steps_per_epoch_ : 0;
  const Index delay =
      in_steps(recipe, "schedule.delay_steps", "schedule.delay_epochs", steps_per_epoch_)
          .value_or(by_epoch_ ? 0 : warmup_steps_);
  fall_start_ = std::max(delay, uncounted);
  drops_ = drops_of(recipe, steps_per_epoch_, fast_reid ? fall_start_ : uncounted);
  const Index end = recipe.has("schedule.end_step") ? recipe.integer("schedule.end_step") : steps_;
  const Index warmup_epochs_end = by_epoch_ ? round_up(warmup_steps_, steps_per_epoch_) : 0;
  fall_steps_ = std::max<Index>(1, end - std::max(delay, warmup_epochs_end));
  if (recipe.has("swa.start") && recipe.has("swa.lr_factor")) {
    cycles_ = {recipe.integer("swa.start"), recipe.integer("swa.period"),
               recipe.number("swa.lr_factor"), recipe.number("swa.final_lr")};
  }
  const bool needs_factor = warmup_kind_ == "constant" || warmup_kind_ == "exponential";
  if (needs_factor && warmup_factor_ == 0 && warmup_steps_ > 0) {
    throw BadInput("{}: a warm-up that is {} needs a schedule.warmup_factor above 0.",
                   recipe.origin("schedule.warmup_kind"), warmup_kind_);
  }
}

double Schedule::decayed(Index updates) const {
  if (by_epoch_) updates -= updates % steps_per_epoch_;
  double rate = base_;
  if (kind_ == "step") {
    for (const Drop& drop : drops_) {
      if (updates >= drop.after) rate *= drop.factor;
    }
  } else if (kind_ != "constant" && updates > fall_start_) {
    const double part = std::min(1.0, ratio(updates - fall_start_, fall_steps_));
    const double left = kind_ == "cosine" ? half_cosine(part) : std::pow(1 - part, power_);
    rate = final_ + (base_ - final_) * left;
  }
  return rate;
}

double Schedule::warmed(Index updates) const {
  if (updates >= warmup_steps_) return 1;
  // From zero, the first step would be wasted.
  const bool ahead = warmup_factor_ == 0 && !successive_;
  const double part = ratio(ahead ? updates + 1 : updates, warmup_steps_);
  if (warmup_kind_ == "constant") return warmup_factor_;
  if (warmup_kind_ == "exponential") return std::pow(warmup_factor_, 1 - part);
  const double risen = warmup_kind_ == "quartic" ? std::pow(part, 4) : part;
  return warmup_factor_ * (1 - risen) + risen;
}

double Schedule::combined(Index updates) const {
  // Darknet counts an update before it makes it.
  if (form_ == "darknet") ++updates;
  return (successive_ && updates < warmup_steps_ ? base_ : decayed(updates)) * warmed(updates);
}

double Schedule::learning_rate(Index step) const {
  const Index updates = step - 1;
  if (!cycles_ || updates < cycles_->start) return combined(updates);
  const double top = cycles_->factor * decayed(cycles_->start) * warmed(cycles_->start);
  const double part = ratio((updates - cycles_->start) % cycles_->period, cycles_->period);
  return std::lerp(cycles_->final_rate, top, half_cosine(part));
}

bool Schedule::evaluates_after(Index step) const {
  return step == steps_ || is_multiple(step, eval_every_);
}

bool Schedule::saves_after(Index step) const {
  return evaluates_after(step) || is_multiple(step, checkpoint_every_);
}

Index Schedule::evaluations_from(Index step) const {
  return multiples_within({step, steps_}, eval_every_) + 1;
}

Index Schedule::saves_from(Index step) const {
  return evaluations_from(step) + multiples_within({step, steps_}, checkpoint_every_) -
         multiples_within({step, steps_}, std::lcm(checkpoint_every_, eval_every_));
}

}  // namespace lockstep::run
