#pragma once

#include <string>
#include <vector>

#include "lockstep/graph/state.hpp"
#include "lockstep/nn/backbone.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::tasks {

/// Loads the weights that a task has mapped, and says what was loaded and what was not. Any misfit
/// that the task does not allow is BadInput; with `whole`, any at all.
std::string load_weights(Pretrained pretrained, graph::State& state, bool whole = false);

/// Maps a whole model, or a published backbone alone, onto a model that has `backbone` under
/// `prefix`, such as "backbone.". The names of its other variables start with one of `heads`.
/// `classifier` is the head, if any, that may start afresh even then, as for other classes.
Pretrained map_model_weights(NamedTensors weights, const nn::Backbone& backbone,
                             const std::string& prefix, const std::vector<std::string>& heads,
                             const std::string& classifier = "");

using nn::renamed;

}  // namespace lockstep::tasks
