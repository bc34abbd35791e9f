#pragma once

#include "lockstep/tasks/darknet.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::tasks::darknet {

/// Takes up a .weights file, a .pt file of the YOLO compression repository, or one of our models.
/// The layers after the file's last start afresh, and so do heads for another number of classes.
Pretrained map_weights(const Network& network, NamedTensors weights);

}  // namespace lockstep::tasks::darknet
