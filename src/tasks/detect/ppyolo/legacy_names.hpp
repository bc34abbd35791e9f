#pragma once

#include <optional>
#include <string>

namespace lockstep::tasks::detect::ppyolo {

/// Today's PaddleDetection's name for a tensor of its static graphs, if `name` is one: empty for a
/// classifier's. CoordConv nests its convolution one module deeper.
std::optional<std::string> from_legacy(const std::string& name, bool coord_conv);

}  // namespace lockstep::tasks::detect::ppyolo
