#pragma once

#include <string>

#include "lockstep/graph/state.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::tasks {

/// Loads a whole model, or an ImageNet backbone under torchvision's names, and says what was loaded
/// and what was not. The head may be absent or for other classes; any other misfit is BadInput.
std::string load_weights(const Task& task, const NamedTensors& weights, graph::State& state);

}  // namespace lockstep::tasks
