#pragma once

#include <vector>

#include "lockstep/config/key.hpp"

/// Keys that several backbones have, with one meaning.
namespace lockstep::nn {

config::Key last_stride_key();
/// `model.width`, `model.last_stride`, `model.deformable` and `model.identity_start`.
std::vector<config::Key> residual_keys();

}  // namespace lockstep::nn
