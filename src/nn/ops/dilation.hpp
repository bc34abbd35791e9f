#pragma once

#include "lockstep/graph/graph.hpp"

/// A 3x3 convolution with a dilation of 2 never mixes even and odd rows or columns. So it is an
/// ordinary one between these two ops, and needs no kernels of its own.
namespace lockstep::nn {

/// [N, H, W, C] to [N, H + 1, W + 1, C]: the even rows, a row of zeros and the odd rows, and the
/// columns likewise.
graph::Value separate_parities(graph::Graph& graph, graph::Value x);
/// Puts the pixels back, and drops those in the two gaps.
graph::Value interleave_parities(graph::Graph& graph, graph::Value x);

}  // namespace lockstep::nn
