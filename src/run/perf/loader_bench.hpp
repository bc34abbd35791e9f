#pragma once

#include "lockstep/comm/lanes.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/data/feed.hpp"
#include "lockstep/run/job.hpp"
#include "lockstep/run/perf/loader_report.hpp"

namespace lockstep::run {

struct LoaderTrial {
  /// Reads `split`.
  const data::Feed* feed = nullptr;
  const data::Split* split = nullptr;
  comm::Lanes lanes;
  Range steps;
  int threads = 1;
};

/// Collective. Loads the steps without the split's cache and, if it has one, with it.
LoaderReport time_loader(comm::World& world, const LoaderTrial& trial);

}  // namespace lockstep::run
