#pragma once

#include <optional>
#include <string>

namespace lockstep::tasks::detect::ppyolo {

/// Today's PaddleDetection's name for a tensor of the neck or the head in its static graphs, if
/// `name` is one. CoordConv nests its convolution one module deeper.
std::optional<std::string> from_legacy(std::string name, bool coord_conv);

}  // namespace lockstep::tasks::detect::ppyolo
