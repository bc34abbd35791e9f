#pragma once

#include <string>

#include "lockstep/graph/state.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::tasks {

/// Loads the weights that a task has mapped, and says what was loaded and what was not. Any misfit
/// that the task does not allow is BadInput; with `whole`, any at all.
std::string load_weights(Pretrained pretrained, graph::State& state, bool whole = false);

/// `weights` under new names. Those whose new name is empty are left out.
NamedTensors renamed(NamedTensors weights,
                     const std::function<std::string(const std::string&)>& new_name);

}  // namespace lockstep::tasks
