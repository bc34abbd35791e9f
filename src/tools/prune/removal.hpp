#pragma once

#include "tools/prune/ranking.hpp"

namespace lockstep::tools {

/// `model` without what `cut` names. That is taken for the constant that it would be with its
/// scales at zero, and folded into the running means or biases of the convolutions that read it.
/// Where they pad, the fold is not exact at the border.
Detector remove_channels(const Detector& model, const ChannelGroups& groups, const Cut& cut);

}  // namespace lockstep::tools
