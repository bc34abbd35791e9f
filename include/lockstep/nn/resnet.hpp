#pragma once

#include <string>
#include <vector>

#include "lockstep/nn/layers.hpp"

namespace lockstep::nn {

struct ResNetOptions {
  /// One of resnet_names().
  std::string name;
  /// Of the last stage. Re-identification uses 1, for a feature map twice as fine.
  Index last_stride = 2;
};

std::vector<std::string> resnet_names();

/// The last feature map. Variables have torchvision's names.
Value resnet(const Scope& scope, Value images, const ResNetOptions& options);

}  // namespace lockstep::nn
