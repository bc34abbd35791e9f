#pragma once

#include <filesystem>
#include <optional>

#include "lockstep/base/error.hpp"
#include "lockstep/run/job.hpp"

namespace lockstep::run {

struct TrainOptions {
  std::filesystem::path recipe;
  /// The run's folder.
  std::filesystem::path out;
  std::optional<Index> stop_after;
  bool accept_changes = false;
  bool restart = false;
};

/// Starts a run or goes on with it. Collective. Returns `done`, or `run_again` after a signal.
ExitCode train(const Job& job, const TrainOptions& options);

}  // namespace lockstep::run
