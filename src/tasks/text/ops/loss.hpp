#pragma once

#include <vector>

#include "lockstep/graph/graph.hpp"

namespace lockstep::tasks::text {

struct LossOptions {
  /// Whether the probability map has cross-entropy on mined pixels, and not Dice's loss.
  bool mining = true;
  double negative_ratio = 3;
  float probability_weight = 5;
  float threshold_weight = 10;
  /// The k of B = sigmoid(k (P - T)).
  float steepness = 50;
};

/// Sample values of one shape, with a multiple of 8 pixels in an image.
struct Maps {
  /// The logits of P and T, in the activation type.
  graph::Value probability;
  graph::Value threshold;
  /// As Targets: u8 and fp32.
  graph::Value marks;
  graph::Value wanted_threshold;
};

/// The terms "probability", "threshold" and "binary". Each sum in them spans the global batch.
std::vector<graph::Output> db_loss(graph::Graph& graph, const Maps& maps,
                                   const LossOptions& options);

}  // namespace lockstep::tasks::text
