#pragma once

#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/data/pack.hpp"
#include "lockstep/tasks/model_keys.hpp"

namespace lockstep::tasks::detect {

/// The keys that every family has.
std::vector<config::Key> keys();
std::vector<FamilyKeys> family_keys();
std::vector<config::Dependence> dependences(const config::Conditions& when);

/// Passes on the recipe's `data.*`.
void name_files(const config::Recipe& recipe, data::PackOptions& options);

}  // namespace lockstep::tasks::detect
