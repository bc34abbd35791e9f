#pragma once

#include <vector>

#include "lockstep/config/recipe.hpp"

/// What the tasks that learn from a teacher share.
namespace lockstep::tasks {

/// Lists the teacher's own keys, each as KEY=VALUE.
inline constexpr const char* kTeacherSettingsKey = "distill.settings";

/// `distill.weight` and `distill.teacher`.
std::vector<config::Key> distillation_keys();

/// The recipe of the teacher that `distill.settings` describes, at the pupil's input size.
config::Recipe listed_teacher(const config::Recipe& pupil);

}  // namespace lockstep::tasks
