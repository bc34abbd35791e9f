#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/report/pictures.hpp"
#include "lockstep/store/results.hpp"

namespace lockstep::report {

/// All that a report shows of one run. Any part but the history may be missing.
struct ReportedRun {
  std::string name;
  /// As `lockstep status` words it; or "evaluation" or "checkpoint", for such a file.
  std::string status;
  /// The Unix time that the figures are of.
  double time = 0;
  store::History history;
  store::JobRecord job;
  /// The magnitudes of the batch norms' scales at the job's `saved_step`.
  std::vector<float> scales;
  Pictures pictures;
  /// Sentences on files that could not be read.
  std::vector<std::string> faults;

  /// Empty if it is not known.
  std::string fact(const std::string& key) const;
};

/// From the state of a checkpoint.
std::vector<float> batch_norm_scales(const NamedTensors& state);

/// The last part of a path, even of "." or "run/".
std::string short_name(const std::filesystem::path& path);

/// Reads a run's folder, live or not, or a results file or checkpoint alone. Throws BadInput.
ReportedRun read_reported_run(const std::filesystem::path& path);

/// Adds the scales and pictures that `folder` has, and a fault for a file that is damaged.
void read_extras(const std::filesystem::path& folder, ReportedRun& subject);

}  // namespace lockstep::report
