#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/base/shape.hpp"
#include "lockstep/config/recipe.hpp"

namespace lockstep::run {

/// What happens when. A step's number is the count of updates once it is done: the first is 1.
class Schedule {
 public:
  struct Drop {
    Index after = 0;
    double factor = 1;
  };

  /// Throws BadInput if the recipe gives no length, or `images` fill no batch of an epoch.
  Schedule(const config::Recipe& recipe, Index images);

  Index steps() const { return steps_; }
  Index steps_per_epoch() const { return steps_per_epoch_; }
  Index warmup_steps() const { return warmup_steps_; }
  /// The milestones, which only `schedule.kind: step` heeds.
  const std::vector<Drop>& drops() const { return drops_; }
  /// From 1.
  Index epoch_of(Index step) const { return ceil_div(step, steps_per_epoch_); }

  double learning_rate(Index step) const;

  bool evaluates_after(Index step) const;
  /// Whether an evaluation with this score ends training.
  bool reaches_target(double score) const { return target_ && score >= *target_; }
  /// Whether training ends when so many evaluations have followed the best.
  bool exhausts_patience(Index evaluations) const { return patience_ && evaluations >= *patience_; }
  /// Whether a checkpoint is due. One precedes each evaluation, which may be long and must not put
  /// training at risk.
  bool saves_after(Index step) const;
  /// The number of evaluations, or of saves, that follow `step` and the later steps.
  Index evaluations_from(Index step) const;
  Index saves_from(Index step) const;

 private:
  /// SWA's cosines.
  struct Cycles {
    Index start;
    Index period;
    double factor;
    double final_rate;
  };

  double decayed(Index updates) const;
  /// The warm-up's factor.
  double warmed(Index updates) const;
  /// The rate with both decay and warm-up, as `schedule.form` combines them.
  double combined(Index updates) const;

  Index steps_per_epoch_;
  Index steps_;
  Index checkpoint_every_;
  Index eval_every_;
  std::optional<double> target_;
  std::optional<Index> patience_;

  std::string kind_;
  double base_;
  double final_;
  double power_;
  bool by_epoch_;
  std::string form_;
  /// Whether the warm-up stands in for the decayed rate, and does not multiply it.
  bool successive_;
  std::vector<Drop> drops_;
  Index fall_start_ = 0;
  Index fall_steps_ = 1;
  std::string warmup_kind_;
  Index warmup_steps_;
  double warmup_factor_;
  std::optional<Cycles> cycles_;
};

}  // namespace lockstep::run
