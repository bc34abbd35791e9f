#pragma once

#include "lockstep/config/recipe.hpp"
#include "lockstep/run/checkpoint.hpp"
#include "lockstep/run/log.hpp"
#include "lockstep/run/schedule.hpp"

namespace lockstep::run {

/// The job that wants to go on from a checkpoint.
struct Successor {
  const config::Recipe* recipe = nullptr;
  const Schedule* schedule = nullptr;
  Circumstances circumstances;
  bool accept_changes = false;
};

enum class Change {
  none,
  /// Only to length, rates or intervals.
  schedule,
  /// To something that an evaluation may depend on.
  substance,
};

/// Makes the checkpoint of run `name` the successor's. Throws BadInput, showing the difference, for
/// changes to recipe or dataset that are not accepted.
Change adopt_recipe(Checkpoint& checkpoint, const std::string& name, const Successor& job,
                    Log& log);

/// Likewise for the platform, whose changes cost only exactness.
void adopt_platform(Checkpoint& checkpoint, const Facts& platform, Log& log);

}  // namespace lockstep::run
