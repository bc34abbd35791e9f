#pragma once

#include <vector>

#include "lockstep/graph/graph.hpp"

#include "tasks/detect/ops/yolo_grid.hpp"

namespace lockstep::graph {
class OnnxGraph;
}  // namespace lockstep::graph

namespace lockstep::tasks::detect {

/// The form in ONNX of yolo_candidates, whose inputs are the levels of `grids`.
void candidates_to_onnx(graph::OnnxGraph& onnx, const graph::Node& node,
                        const std::vector<YoloGrid>& grids, const YoloDecoding& decoding);

}  // namespace lockstep::tasks::detect
