#pragma once

#include <string>
#include <vector>

#include "run/recipe/schedule.hpp"

/// What a schedule means for a dataset of `images`, in words.
namespace lockstep::run {

std::string explain_schedule(const config::Recipe& recipe, const Schedule& schedule, Index images);

/// Throws BadInput if the dataset makes a recipe's epochs so few steps that its warm-up or its
/// freezing takes half of them, or more.
void refuse_unfit_schedule(const config::Recipe& recipe, const Schedule& schedule);

/// Throws BadInput if the command line asks for an average or for milestones that the run ends
/// before. A recipe's own are only doubted, so that `--set steps` can shorten it.
void refuse_late_settings(const config::Recipe& recipe, const Schedule& schedule);

/// What is probably not as the user meant it, each with the values that would be.
std::vector<std::string> schedule_warnings(const config::Recipe& recipe, const Schedule& schedule,
                                           Index images);

}  // namespace lockstep::run
