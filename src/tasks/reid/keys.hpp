#pragma once

#include <vector>

#include "lockstep/config/key.hpp"

namespace lockstep::tasks::reid {

/// The recipe keys of the network and its losses.
std::vector<config::Key> model_keys();

}  // namespace lockstep::tasks::reid
