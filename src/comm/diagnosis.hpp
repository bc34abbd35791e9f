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
  /// Whether the rank is waiting for other ranks or for its device.
  bool waiting = false;
  /// The time since the rank last made progress.
  double idle = 0;
  /// The time since the rank sent this status.
  double silent = 0;
};

/// What one rank knows of the job.
struct Observation {
  std::span<const RankStatus> ranks;
  /// Whether `ranks` has every rank of the job.
  bool complete = false;
  /// Seconds since one of the observer's transfers last made progress. While transfers advance, a
  /// rank's status may merely be queued behind data on a slow link.
  double quiet = 0;
};

/// The message for a job that has hung for `bound` seconds, or nothing if it has not.
std::optional<std::string> diagnose(const Observation& seen, double bound);

}  // namespace lockstep::comm
