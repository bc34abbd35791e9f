#pragma once

#include <string>

#include "lockstep/config/recipe.hpp"
#include "lockstep/run/log.hpp"
#include "lockstep/store/checkpoint.hpp"

// The limits on an image's boxes and outlines follow the data unless a recipe sets them. Lockstep
// 0.1.0 set them by default, and its runs have them in their recipes.

namespace lockstep::run {

/// Gives `recipe` those limits of the run's `stored` one that it does not set, so that the command
/// that began a run also resumes it.
void keep_stored_limits(config::Recipe& recipe, const config::Recipe& stored, Log& log);

/// The checkpoint's recipe as YAML, for evaluation and prediction: without the limits that were
/// only the defaults of Lockstep 0.1.0.
std::string recipe_without_default_limits(const store::Checkpoint& checkpoint);

}  // namespace lockstep::run
