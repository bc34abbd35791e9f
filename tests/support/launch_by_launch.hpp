#pragma once

#include "lockstep/graph/graph.hpp"

namespace lockstep::testing {

struct StateChange {
  NamedTensors before;
  NamedTensors after;
};

/// Runs a one-rank graph on the CPU and on the GPU, a launch at a time, and compares what each
/// launch writes. The GPU starts every launch from the CPU's bytes. So errors do not compound, and
/// a 16-bit result is held to its last place, where a whole network's may be anything.
///
/// `inputs` that are missing are zero, and `state` replaces initial values. Gives the GPU's state.
StateChange expect_each_launch_like_the_cpus(graph::Graph graph, const NamedTensors& inputs,
                                             const NamedTensors& state = {});

}  // namespace lockstep::testing
