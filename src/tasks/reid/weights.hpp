#pragma once

#include "lockstep/tasks/task.hpp"

#include "tasks/reid/network.hpp"

namespace lockstep::tasks::reid {

/// Takes up a whole model with the names of any version of fast-reid, or a published backbone
/// alone. `model` holds the variables that `network` declares.
Pretrained map_weights(NamedTensors weights, const Network& network, const graph::Variables& model);

}  // namespace lockstep::tasks::reid
