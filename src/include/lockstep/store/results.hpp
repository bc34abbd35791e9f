#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/store/checkpoint.hpp"
#include "lockstep/store/history.hpp"

namespace lockstep::store {

inline constexpr const char* kResultsFile = "results.h5";
/// Starts the names of the columns of /train that hold the terms of a loss that has several.
inline constexpr const char* kLossTermPrefix = "loss_";

enum class Status { running, stopped, done, failed };

/// As results.h5 spells it.
std::string name_of(Status status);

/// Seconds that this job has spent in each activity, a value for each rank.
using Timing = std::map<std::string, std::vector<double>>;

/// What results.h5 says of the job that wrote it, beside the run's history.
struct JobRecord {
  Status status = Status::running;
  std::string failure;
  /// "signal", "time limit" or "--stop-after", if the status is `stopped`.
  std::string stopped_by;
  /// The run's length, and the step of its latest checkpoint.
  Index steps = 0;
  Index saved_step = 0;
  Timing timing;
  Facts provenance;
  std::vector<std::string> class_names;
};

/// Now, in seconds, as the heartbeat gives it.
double unix_time();

/// `content` is "training" or "evaluation". The heartbeat is now.
io::Hdf5Writer encode_results(const std::string& content, const History& history,
                              const JobRecord& job);

/// Whether `path` is a sound results file that says `done` at `step`.
bool results_are_done(const std::filesystem::path& path, Index step);

}  // namespace lockstep::store
