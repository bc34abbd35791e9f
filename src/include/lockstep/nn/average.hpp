#pragma once

#include "lockstep/graph/graph.hpp"

/// A second copy of the model, at `optimizer/average/<name>`, that follows its parameters and
/// buffers: for EMA and SWA. The model's variables must all have been declared.
namespace lockstep::nn {

/// Sets the average to average + `share` * (model - average) + `growth` * average, from the
/// replicated input "blend", [share, growth].
void blend_average(graph::Graph& graph);

/// Exchanges the model with its average.
void swap_average(graph::Graph& graph);

}  // namespace lockstep::nn
