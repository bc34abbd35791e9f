#pragma once

#include "lockstep/tasks/task.hpp"

#include "tasks/detect/rfdetr/model.hpp"

namespace lockstep::tasks::detect::rfdetr {

/// Takes ours, the authors', transformers' or a DINOv2 alone.
Pretrained map_weights(NamedTensors weights, const Model& model);

/// Under the authors' names, which are also those of the files that transformers saves.
NamedTensors for_authors(NamedTensors ours, const Model& model);

}  // namespace lockstep::tasks::detect::rfdetr
