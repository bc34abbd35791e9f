#pragma once

#include "lockstep/graph/graph.hpp"

/// Boxes are fp32 [N, Q, 4]: centre x and y, width and height.
namespace lockstep::tasks::detect::rfdetr {

/// A step's first two numbers move the centre, in the box's own sides. The other two are the
/// logarithms of the factors by which the sides grow.
graph::Value moved_boxes(graph::Graph& graph, graph::Value boxes, graph::Value steps);

/// [N, Q, 4 x `channels`] of `dtype`: for y, x, width and height in turn, a sine and a cosine at
/// each period from 1 towards 10,000.
graph::Value box_waves(graph::Graph& graph, graph::Value boxes, Index channels, DType dtype);

}  // namespace lockstep::tasks::detect::rfdetr
