#pragma once

#include "lockstep/nn/optimizer.hpp"

namespace lockstep::nn {

/// Updates all parameters, and their rounded copies, in one pass. The gradients are `loss_scale`
/// times too large. A parameter that the loss does not reach is left alone, state and all.
void update_parameters(graph::Graph& graph, const Minimization& step, graph::Value learning_rate,
                       graph::Value loss_scale, const OptimizerOptions& options);

}  // namespace lockstep::nn
