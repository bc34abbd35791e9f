#pragma once

#include "lockstep/graph/passes.hpp"

namespace lockstep::nn {

/// Sums of squares. The gradient's is free of the loss scale.
struct Squares {
  double weight;
  double gradient;
};

/// The Squares of each parameter and then of all together, as replicated bytes.
graph::Value parameter_norms(graph::Graph& graph, const graph::Gradients& gradients,
                             graph::Value loss_scale);

}  // namespace lockstep::nn
