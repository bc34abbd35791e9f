#pragma once

#include <string_view>

#include "lockstep/graph/graph.hpp"

namespace lockstep::nn {

/// A Scope gives the variables below this module Role::optimizer: a checkpoint keeps them, but they
/// are not trained and no part of the model.
inline constexpr std::string_view kTeacherModule = "teacher.";
/// The teacher that `update_mean_teacher` keeps. Any other comes from a file.
inline constexpr std::string_view kMeanTeacherModule = "teacher.mean.";

/// Moves a copy of each of the model's variables towards it by 1 - `momentum`, or all the way the
/// first time. Build the model before this, and its copy after it.
void update_mean_teacher(graph::Graph& graph, double momentum);

}  // namespace lockstep::nn
