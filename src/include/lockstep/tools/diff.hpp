#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/base/tensor.hpp"
#include "lockstep/store/history.hpp"

namespace lockstep::tools {

/// What `diff` compares.
struct Outcome {
  store::History history;
  /// Empty for a results file, which has only the fingerprint.
  NamedTensors model;
};

/// From a run's folder, a checkpoint or a results file. Throws BadInput for anything else.
Outcome read_outcome(const std::filesystem::path& path);

/// A line for each of /train, /eval and /model that is not the same bit for bit, with the first
/// step or tensor that differs.
std::vector<std::string> differences(const Outcome& a, const Outcome& b);

}  // namespace lockstep::tools
