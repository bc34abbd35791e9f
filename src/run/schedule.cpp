#include "lockstep/run/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "lockstep/base/error.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::run {
namespace {

Index warmup_length(const config::Recipe& recipe, Index steps) {
  if (recipe.has("schedule.warmup_steps")) return recipe.integer("schedule.warmup_steps");
  if (!recipe.has("schedule.warmup_fraction")) return 0;
  // In binary, 0.29 * 100 falls just short of 29.
  constexpr double kSlack = 1e-6;
  return static_cast<Index>(recipe.number("schedule.warmup_fraction") * static_cast<double>(steps) +
                            kSlack);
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
      checkpoint_every_(recipe.integer("checkpoint_every")),
      eval_every_(recipe.integer("eval_every")),
      base_(recipe.number("optimizer.lr")),
      final_(recipe.number("schedule.final_lr")),
      gamma_(recipe.number("schedule.gamma")),
      power_(recipe.number("schedule.power")),
      milestones_(recipe.integers("schedule.milestones")),
      warmup_steps_(warmup_length(recipe, steps_)),
      warmup_factor_(recipe.number("schedule.warmup_factor")) {
  if (recipe.has("target")) target_ = recipe.number("target");
  if (recipe.text("schedule.kind") == "step") kind_ = Kind::step;
  if (recipe.text("schedule.kind") == "cosine") kind_ = Kind::cosine;
  if (recipe.text("schedule.kind") == "polynomial") kind_ = Kind::polynomial;
}

double Schedule::decayed(Index updates) const {
  double rate = base_;
  if (kind_ == Kind::step) {
    for (const Index epochs : milestones_) {
      if (updates / steps_per_epoch_ >= epochs) rate *= gamma_;
    }
  } else if (kind_ != Kind::constant && updates > warmup_steps_) {
    const double part = ratio(updates - warmup_steps_, steps_ - warmup_steps_);
    const double left = kind_ == Kind::cosine ? (1 + std::cos(std::numbers::pi * part)) / 2
                                              : std::pow(1 - part, power_);
    rate = final_ + (base_ - final_) * left;
  }
  return rate;
}

double Schedule::learning_rate(Index step) const {
  const Index updates = step - 1;
  if (updates >= warmup_steps_) return decayed(updates);
  if (warmup_factor_ == 0) return decayed(updates) * ratio(step, warmup_steps_);
  const double part = ratio(updates, warmup_steps_);
  return decayed(updates) * (warmup_factor_ * (1 - part) + part);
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
