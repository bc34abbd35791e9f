#pragma once

#include "lockstep/graph/passes.hpp"

namespace lockstep::nn {

/// The bank that holds each rank's error feedback.
inline constexpr const char* kUnsentBank = "unsent";

/// PowerSGD (Vogels et al., 2019). Replaces each rank's own `gradients`, which are `loss_scale`
/// times too large, by an approximation of their sum, of `rank` for each matrix and no longer
/// scaled. Returns a replicated scalar: 1 if some gradient was not finite, so that no state has
/// changed.
graph::Value sum_in_low_rank(graph::Graph& graph, const graph::Gradients& gradients,
                             graph::Value loss_scale, Index rank);

}  // namespace lockstep::nn
