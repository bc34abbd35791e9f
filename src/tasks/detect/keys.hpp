#pragma once

#include <vector>

#include "lockstep/config/key.hpp"
#include "lockstep/tasks/families.hpp"

namespace lockstep::tasks::detect {

/// Those of every family.
std::vector<config::Key> keys();
std::vector<FamilyKeys> family_keys();

}  // namespace lockstep::tasks::detect
