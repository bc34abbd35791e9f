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

/// Some defaults depend on whether a run starts from weights. Gives `recipe` those of the run's
/// `stored` one, since a run starts only once.
void keep_starting_defaults(config::Recipe& recipe, const config::Recipe& stored);

/// Makes the checkpoint of run `name` the successor's. Throws BadInput, showing the difference, for
/// changes to recipe or dataset that are not accepted, and for new classes or starting weights.
Change adopt_recipe(Checkpoint& checkpoint, const std::string& name, const Successor& job,
                    Log& log);

/// For a job that left the device open. Throws BadInput if the checkpoint's was a GPU and the job's
/// `platform` is not.
void refuse_fall_to_cpu(const Checkpoint& checkpoint, const std::string& name,
                        const Facts& platform);

/// Makes the checkpoint's platform the successor's. A change costs only exactness.
void adopt_platform(Checkpoint& checkpoint, const Facts& platform, Log& log);

}  // namespace lockstep::run
