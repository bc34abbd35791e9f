#pragma once

#include <string>
#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/run/log.hpp"

// Settings that have no effect, given the rest of their recipe.
namespace lockstep::run {

/// Throws BadInput if the command line gave a setting that has no effect. Returns a sentence for
/// each that the recipe gave: it may hold them for the case that they are switched on.
std::vector<std::string> check_idle_settings(const config::Recipe& recipe);

/// Throws BadInput if the schedule ignores its milestones, wherever they were given: the rate would
/// not drop where the recipe says that it does. Throws too if the command line sets
/// `schedule.kind=step` and there are no milestones.
void refuse_idle_milestones(const config::Recipe& recipe);

/// For a command that does not train: throws BadInput for keys of training that the command line
/// gave. Those that a peer's key there led to are only named, since it may set others too.
void refuse_training_settings(const config::Recipe& recipe, Log& log);

}  // namespace lockstep::run
