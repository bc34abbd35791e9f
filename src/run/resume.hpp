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

/// Makes the checkpoint of run `name` the successor's, and returns whether recipe or dataset have
/// changed. Throws BadInput, showing the difference, for changes that are not accepted.
bool adopt_recipe(Checkpoint& checkpoint, const std::string& name, const Successor& job, Log& log);

/// Likewise for the platform, whose changes cost only exactness.
void adopt_platform(Checkpoint& checkpoint, const Facts& platform, Log& log);

}  // namespace lockstep::run
