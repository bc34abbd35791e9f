#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "lockstep/run/job.hpp"
#include "lockstep/run/model/trainer.hpp"
#include "lockstep/run/perf/loader_report.hpp"
#include "lockstep/store/checkpoint.hpp"

namespace lockstep::run {

struct BenchOptions {
  std::filesystem::path recipe;
  Index warmup = 5;
  Index steps = 20;
  /// Makes the job's one rank the first of this many, whom its stand-in must then play.
  std::optional<int> ranks;
  /// Is asked after each step whether to go on. One step is timed whatever it says.
  std::function<bool()> go_on;
  /// A folder for the profile of a further step; empty for none.
  std::filesystem::path profile;
  /// Whether, with data, the loader is then timed alone.
  bool times_loader = false;
};

struct BenchReport {
  /// The time of each timed step on this rank, sorted.
  std::vector<double> milliseconds;
  /// The share of the time that was spent waiting for data.
  double waiting_share = 0;
  /// The loss of the last step.
  double loss = 0;

  Index batch = 0;
  Index lanes = 0;
  int threads = 0;
  DType precision = DType::f32;
  device::DeviceInfo device;
  ModelSize model;
  std::optional<LoaderReport> loader;

  double median() const;
};

/// Times training steps from seeded weights. Without data, one batch of noise stays on the device.
/// Collective.
BenchReport bench(const Job& job, const BenchOptions& options);

/// Times `options.steps` of the loader, on all of each rank's threads, and builds no model. Throws
/// BadInput without data. Collective.
LoaderReport bench_loader(const Job& job, const BenchOptions& options);

}  // namespace lockstep::run
