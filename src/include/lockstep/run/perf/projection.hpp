#pragma once

#include <array>
#include <string_view>

#include "lockstep/graph/footprint.hpp"
#include "lockstep/run/perf/step_split.hpp"

// What a step would take on links that are not at hand. `doctor` measures those that are.

namespace lockstep::run {

/// A kind of link, which is taken to join all GPUs alike, each with a port of its own.
struct Interconnect {
  std::string_view name;
  /// Each way.
  double bytes_per_second = 0;
  /// The latency of one step round a ring.
  double hop_seconds = 0;
};

/// The latencies are those of NCCL's own tuning model.
inline constexpr std::array kInterconnects{Interconnect{"NVLink", 300e9, 0.6e-6},
                                           Interconnect{"InfiniBand", 200e9 / 8, 2.7e-6},
                                           Interconnect{"Ethernet", 25e9 / 8, 5e-6}};

/// The step of one of `ranks` GPUs, if its own work takes `compute` seconds.
StepSplit project_step(const graph::Footprint& step, int ranks, double compute,
                       const Interconnect& link);

}  // namespace lockstep::run
