#include "tasks/detect/yolo_onnx.hpp"

#include <array>

#include "lockstep/graph/onnx.hpp"

namespace lockstep::tasks::detect {
namespace {

using graph::OnnxGraph;
using Name = std::string;

constexpr Index kNumbers = 2;

/// [N, anchors × each, rows, columns] as [N, slots, each].
Name by_slot(OnnxGraph& onnx, const Name& channels, const YoloGrid& grid, Index each) {
  const Name by_cell = onnx.add("Transpose", {channels}, {{"perm", Shape{0, 2, 3, 1}}});
  return onnx.reshape(by_cell, {0, grid.slots(), each});
}

/// As YoloGrid::stretch.
Name stretches(OnnxGraph& onnx, const Name& slots, const YoloGrid& grid) {
  const Name size = onnx.add(
      "Clip", {onnx.slice(slots, kNumbers, {2, kObjectness}),
               onnx.scalar(-YoloGrid::kLargestLogSize), onnx.scalar(YoloGrid::kLargestLogSize)});
  if (!grid.new_coords) return onnx.add("Exp", {size});
  const Name root = onnx.add("Mul", {onnx.add("Sigmoid", {size}), onnx.scalar(2)});
  return onnx.add("Mul", {root, root});
}

/// Left and top, then right and bottom.
std::array<Name, 2> corners(OnnxGraph& onnx, const Name& slots, const YoloGrid& grid) {
  const std::array reach{grid.scale_xy / static_cast<float>(grid.columns),
                         grid.scale_xy / static_cast<float>(grid.rows)};
  std::vector<float> origins;
  std::vector<float> halves;
  for (Index i = 0; i < grid.slots(); ++i) {
    // Logits of 0 give the anchor itself, in the middle of the centre's reach.
    const CentredBox anchor = grid.box({0, 0, 0, 0}, grid.slot(i));
    origins.insert(origins.end(), {anchor.x - reach[0] / 2, anchor.y - reach[1] / 2});
    halves.insert(halves.end(), {anchor.width / 2, anchor.height / 2});
  }
  const auto table = [&](const std::vector<float>& pairs) {
    return onnx.constant(Tensor::from_floats({grid.slots(), 2}, pairs));
  };
  const Name share = onnx.add("Sigmoid", {onnx.slice(slots, kNumbers, {0, 2})});
  const Name moved = onnx.add("Mul", {share, onnx.constant(Tensor::from_floats({2}, reach))});
  const Name centre = onnx.add("Add", {moved, table(origins)});
  const Name half = onnx.add("Mul", {stretches(onnx, slots, grid), table(halves)});
  return {onnx.add("Sub", {centre, half}), onnx.add("Add", {centre, half})};
}

/// The logarithm of sigmoid(logit)^power. Runtimes round a small sigmoid to 0, but not its root.
Name log_sigmoid_to(OnnxGraph& onnx, const Name& logit, float power) {
  return onnx.add("Mul", {onnx.add("Softplus", {onnx.add("Neg", {logit})}), onnx.scalar(-power)});
}

Name confidence(OnnxGraph& onnx, const Name& logits, const Name& slots, const YoloGrid& grid,
                float iou_factor) {
  const Name object = onnx.slice(slots, kNumbers, {kObjectness, kFirstClass});
  if (grid.leading == 0) return onnx.add("Sigmoid", {object});
  const Name quality = by_slot(onnx, onnx.slice(logits, 1, {0, grid.leading}), grid, 1);
  return onnx.add("Exp", {onnx.add("Add", {log_sigmoid_to(onnx, object, 1 - iou_factor),
                                           log_sigmoid_to(onnx, quality, iou_factor)})});
}

Name level(OnnxGraph& onnx, const Name& logits, const YoloGrid& grid,
           const YoloDecoding& decoding) {
  const Index each = kFirstClass + grid.classes;
  const Name own =
      grid.leading == 0 ? logits : onnx.slice(logits, 1, {grid.leading, grid.channels()});
  const Name slots = by_slot(onnx, own, grid, each);
  Name sure = confidence(onnx, logits, slots, grid, decoding.iou_factor);
  if (decoding.min_confidence > 0) {
    const Name unsure = onnx.add("Less", {sure, onnx.scalar(decoding.min_confidence)});
    sure = onnx.add("Where", {unsure, onnx.scalar(0), sure});
  }
  const Name classes = onnx.add("Sigmoid", {onnx.slice(slots, kNumbers, {kFirstClass, each})});
  const auto [first, second] = corners(onnx, slots, grid);
  return onnx.add("Concat", {first, second, onnx.add("Mul", {classes, sure})},
                  {{"axis", kNumbers}});
}

}  // namespace

void candidates_to_onnx(OnnxGraph& onnx, const graph::Node& node,
                        const std::vector<YoloGrid>& grids, const YoloDecoding& decoding) {
  std::vector<Name> levels;
  levels.reserve(grids.size());
  for (std::size_t i = 0; i < grids.size(); ++i) {
    levels.push_back(level(onnx, onnx[node.inputs[i]], grids[i], decoding));
  }
  onnx.define(node.outputs[0], onnx.add("Concat", levels, {{"axis", Index{1}}}));
}

}  // namespace lockstep::tasks::detect
