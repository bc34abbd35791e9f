#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "lockstep/store/history.hpp"

namespace lockstep::store {

struct RunStatus {
  /// As results.h5 says; or "starting" for a job that has yet to write it; or "dead" if it says
  /// "running" and no live job holds the folder.
  std::string status;
  /// The live job's rank 0, as "process 12 on node7".
  std::string holder;
  std::string job_id;
  std::string stopped_by;
  std::string failure;
  /// Seconds since results.h5 was written, if it ever was.
  std::optional<double> heartbeat_age;
  /// The run's length.
  Index steps = 0;
  /// The step of the latest checkpoint.
  Index saved_step = 0;
  History history;
  /// The history that best.h5 holds.
  std::optional<History> best;
  /// The figure that chose best.h5, and when that file was written.
  std::optional<double> best_score;
  std::filesystem::file_time_type best_written;
  /// As --data named it, or else its shards.
  std::string data;
  std::string dataset_hash;

  bool is_live() const { return status == "starting" || status == "running"; }
};

/// The history of the run's best.h5, unless it is absent or damaged. `last` is the run's latest.
std::optional<History> best_of(const std::filesystem::path& run, const History& last);

/// Writes nothing and never waits. Throws BadInput if `folder` is no run. With the folder's
/// `earlier` status, best.h5 is read only if it has changed.
RunStatus read_status(const std::filesystem::path& folder, const RunStatus& earlier = {});

}  // namespace lockstep::store
