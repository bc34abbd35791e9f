#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "lockstep/run/job.hpp"
#include "lockstep/run/model/memory_fit.hpp"

namespace lockstep::run {

struct PlanReport {
  /// Neighbouring ranks that hold equally many lanes.
  struct Share {
    Range ranks;
    Index lanes = 0;
    /// The model's size on whichever of `ranks` needs the most memory.
    ModelSize size;
  };

  Index batch = 0;
  Index lanes = 0;
  Index classes = 0;
  DType precision = DType::f32;
  std::string device;
  std::vector<Share> shares;
};

/// Collective. What training on `ranks` ranks, by default the job's, would take. Trains nothing.
PlanReport plan(const Job& job, const std::filesystem::path& recipe, std::optional<int> ranks);

}  // namespace lockstep::run
