#pragma once

#include "lockstep/nn/optimizer.hpp"

namespace lockstep::nn {

/// LARS's factor on the rate of each parameter, in the order of their declaration:
/// trust ‖w‖ / (‖g‖ + weight_decay ‖w‖), or 1 for a bias, a norm's parameter, or if a norm is zero.
/// The gradients are `loss_scale` times too large.
graph::Value trust_ratios(graph::Graph& graph, const graph::Gradients& gradients,
                          graph::Value loss_scale, const OptimizerOptions& options);

}  // namespace lockstep::nn
