#pragma once

#include <string>
#include <vector>

#include "lockstep/base/tensor.hpp"

namespace lockstep::run {

/// The classes of an RF-DETR that another program wrote to `source`: those of its config.json, or
/// else COCO's by their ids if it has a row for each. Empty for any other model.
std::vector<std::string> published_classes(const std::string& source, const NamedTensors& tensors);

}  // namespace lockstep::run
