#pragma once

#include <filesystem>
#include <optional>

#include "lockstep/base/error.hpp"
#include "lockstep/run/job.hpp"

namespace lockstep::run {

struct TrainOptions {
  /// Or a run, which has its own recipe, data and folder.
  std::filesystem::path recipe;
  /// The run's folder; empty for the one that a peer's config names.
  std::filesystem::path out;
  std::optional<Index> stop_after;
  /// Seconds from the start of the process. None for the scheduler's limit, if there is one.
  std::optional<double> time_limit;
  /// The most seconds of work that a kill may cost; 0 for no checkpoints but the recipe's.
  double checkpoint_interval = 600;
  /// Empty for none.
  std::filesystem::path mlperf_log;
  bool accept_changes = false;
  bool restart = false;
  /// Whether to time an early step launch by launch.
  bool profile = false;
};

/// Starts a run or goes on with it. Collective. Returns `done`, or `run_again` after a signal or
/// before the time limit.
ExitCode train(const Job& job, const TrainOptions& options);

}  // namespace lockstep::run
