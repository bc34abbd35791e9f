#pragma once

#include <string_view>

#include "run/model/weights.hpp"

// How an export tells which images its model has trained on.

namespace lockstep::run {

/// Ends an exported cfg, since Darknet's files have no room for the images themselves.
inline constexpr std::string_view kTrainedRemark = "# Lockstep has trained these weights.\n";

/// For a safetensors file.
store::Facts metadata_for(const store::TrainingImages& images);

/// On rank 0. Those that a checkpoint or an export records, and none for others' weights.
store::TrainingImages recorded_images(const Weights& weights);

}  // namespace lockstep::run
