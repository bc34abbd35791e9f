#pragma once

#include <string_view>

#include "lockstep/run/model/weights.hpp"

// How an export tells which images its model has trained on.

namespace lockstep::run {

/// Ends an exported cfg, since Darknet's files have no room for the images themselves.
inline constexpr std::string_view kTrainedRemark = "# Lockstep has trained these weights.\n";

/// The metadata that records `images` in a safetensors file.
store::Facts metadata_for(const store::TrainingImages& images);

/// On rank 0. The training images that a checkpoint or an export records; none for the weights of
/// other programs.
store::TrainingImages recorded_images(const Weights& weights);

}  // namespace lockstep::run
