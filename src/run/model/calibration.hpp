#pragma once

#include <vector>

#include "lockstep/data/feed.hpp"
#include "lockstep/graph/plan.hpp"

namespace lockstep::run {

struct Calibration {
  /// The plan of a calibration_graph.
  graph::Plan* plan;
  const graph::Variables* variables;
  graph::State* state;
  const data::Feed* feed;
  /// This rank's part of the batch.
  Range positions;
  int threads;
};

/// Collective. Sets each batch norm's running mean and variance to the plain means of its batch
/// statistics over the feed's `steps`.
void calibrate(const Calibration& model, const std::vector<Index>& steps);

}  // namespace lockstep::run
