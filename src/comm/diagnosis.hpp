#pragma once

#include <optional>
#include <span>
#include <string>

namespace lockstep::comm {

/// What a rank last said of itself. Times are in seconds.
struct RankStatus {
  int rank = 0;
  std::string host;
  std::string phase;
  /// For other ranks or for its device.
  bool waiting = false;
  /// Since it last got anywhere.
  double idle = 0;
  /// Since it said so.
  double silent = 0;
};

/// What one rank knows of the job.
struct Observation {
  std::span<const RankStatus> ranks;
  /// Whether those are all the ranks.
  bool complete = false;
  /// Seconds since a transfer of the observer's last got anywhere. Until then, a rank's word may
  /// merely be queued behind data on a slow link.
  double quiet = 0;
};

/// The message for a job that has hung for `bound` seconds, or nothing if it has not.
std::optional<std::string> diagnose(const Observation& seen, double bound);

}  // namespace lockstep::comm
