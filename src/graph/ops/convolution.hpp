#pragma once

#include <optional>

#include "lockstep/device/convolution.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep::graph {

/// A 1x1 convolution of `columns`, [N, H, W, K], with `weight`, which has K elements for each
/// output channel in any shape.
Value convolve_columns(Graph& graph, Value columns, Value weight);

/// The shape, if `op` is that pass of a convolution.
std::optional<device::ConvShape> shape_if_convolution(const Op& op, device::ConvPass pass);

/// The NormPassOps that a convolution does on its way; either may have no op. `after` lacks the
/// input and the output that are the convolution's result.
struct NormsBeside {
  Node before;
  Node after;
};

/// One node that does the work of all three.
Node with_norms(const Node& convolution, const NormsBeside& norms);

}  // namespace lockstep::graph
