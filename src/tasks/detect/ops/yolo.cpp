#include "tasks/detect/ops/yolo.hpp"

#include <algorithm>
#include <utility>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

#include "tasks/detect/ops/yolo_grid.hpp"
#include "tasks/detect/yolo_onnx.hpp"

namespace lockstep::tasks::detect {
namespace {

using graph::Binder;
using graph::Operand;

constexpr int kCorners = 4;

/// One number of one level's candidates.
template <class T>
struct Decode {
  YoloGrid grid;
  YoloDecoding decoding;
  const T* logits;
  /// The number of candidates in all levels, and in those before this one.
  Index candidates;
  Index before;
  float* rows;

  LOCKSTEP_HD float confidence(Index sample, Slot slot) const {
    const float object = to_float(logits[grid.at(sample, slot) + kObjectness]);
    if (grid.leading == 0) return device::sigmoid(object);
    // The logarithm of a sigmoid is -softplus(-x).
    const float quality = to_float(logits[grid.iou_at(sample, slot)]);
    return device::exp(-(1 - decoding.iou_factor) * device::softplus(-object) -
                       decoding.iou_factor * device::softplus(-quality));
  }

  LOCKSTEP_HD float number(Index sample, Slot slot, int column) const {
    const T* own = logits + grid.at(sample, slot);
    if (column < kCorners) {
      const CentredBox box = grid.box(YoloGrid::box_logits(own), slot);
      const float half = column < 2 ? -0.5F : 0.5F;
      return column % 2 == 0 ? box.x + half * box.width : box.y + half * box.height;
    }
    const float sure = confidence(sample, slot);
    if (sure < decoding.min_confidence) return 0;
    return sure * device::sigmoid(to_float(own[kFirstClass + column - kCorners]));
  }

  LOCKSTEP_HD void operator()(Index i) const {
    const int width = kCorners + grid.classes;
    const Index sample = i / width / grid.slots();
    const Index slot = i / width % grid.slots();
    const int column = static_cast<int>(i % width);
    rows[(sample * candidates + before + slot) * width + column] =
        number(sample, grid.slot(slot), column);
  }
};

class Candidates final : public graph::Op {
 public:
  Candidates(std::vector<YoloGrid> grids, YoloDecoding decoding)
      : grids_(std::move(grids)), decoding_(decoding) {}

  std::string_view name() const override { return "yolo_candidates"; }
  bool stops_gradient() const override { return true; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand rows = lower[node.outputs[0]];
    const YoloDecoding decoding = decoding_;
    Index before = 0;
    for (std::size_t level = 0; level < grids_.size(); ++level) {
      const YoloGrid grid = grids_[level];
      const Operand logits = lower[node.inputs[level]];
      lower.launch("yolo_candidates", logits.dtype, [=]<class T>(T, Binder& on) {
        device::for_each(on.queue(), rows.shape[0] * grid.slots() * rows.columns(),
                         Decode<T>{grid, decoding, on.read<T>(logits), rows.shape[1], before,
                                   on.write<float>(rows)});
      });
      before += grid.slots();
    }
  }

  void to_onnx(graph::OnnxGraph& onnx, const graph::Node& node) const override {
    candidates_to_onnx(onnx, node, grids_, decoding_);
  }

 private:
  std::vector<YoloGrid> grids_;
  YoloDecoding decoding_;
};

/// An anchor of any level, with a bit for each place that it has in this level's mask.
struct Choice {
  Anchor size;
  std::int32_t bits;
};

struct AssignTruth {
  int rows;
  int columns;
  const Choice* choices;
  Index count;
  float threshold;
  const float* boxes;
  const std::int32_t* labels;
  std::int32_t* assigned;

  LOCKSTEP_HD static int cell_of(float centre, int cells) {
    const auto count = static_cast<float>(cells);
    return static_cast<int>(device::clamp(centre * count, 0, count - 1));
  }

  LOCKSTEP_HD void operator()(Index truth) const {
    const CentredBox box = CentredBox::at(boxes + 4 * truth);
    float best = 0;
    std::int32_t of_best = 0;
    std::int32_t of_others = 0;
    for (Index i = 0; i < count && labels[truth] >= 0; ++i) {
      const Choice choice = choices[i];
      const float fit = centred_iou(box.width, box.height, choice.size.width, choice.size.height);
      if (fit > threshold) of_others |= choice.bits;
      if (fit > best) {
        best = fit;
        of_best = choice.bits;
      }
    }
    assigned[2 * truth] = cell_of(box.y, rows) * columns + cell_of(box.x, columns);
    assigned[2 * truth + 1] = of_best | of_others;
  }
};

class AssignTruths final : public graph::Op {
 public:
  AssignTruths(const YoloGrid& grid, const AnchorChoice& choice)
      : grid_(grid), threshold_(choice.threshold) {
    for (const Anchor& anchor : choice.anchors) choices_.push_back({anchor, 0});
    for (std::size_t place = 0; place < choice.mask.size(); ++place) {
      choices_.at(choice.mask[place]).bits |= 1 << place;
    }
  }

  std::string_view name() const override { return "assign_truths"; }
  bool stops_gradient() const override { return true; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand boxes = lower[node.inputs[0]];
    const Operand labels = lower[node.inputs[1]];
    const Operand assigned = lower[node.outputs[0]];
    const Operand choices = lower.table(choices_);
    const Index count = std::ssize(choices_);
    lower.launch("assign_truths", [=, grid = grid_, threshold = threshold_](Binder& on) {
      device::for_each(on.queue(), labels.size(),
                       AssignTruth{grid.rows, grid.columns, on.read<Choice>(choices), count,
                                   threshold, on.read<float>(boxes), on.read<std::int32_t>(labels),
                                   on.write<std::int32_t>(assigned)});
    });
  }

 private:
  YoloGrid grid_;
  float threshold_;
  std::vector<Choice> choices_;
};

}  // namespace

YoloGrid::YoloGrid(const graph::Graph& graph, const YoloLevel& level)
    : anchors(static_cast<int>(level.anchors.size())),
      leading(level.iou_aware ? anchors : 0),
      scale_xy(level.scale_xy),
      new_coords(level.new_coords) {
  const graph::Type type = graph.type(level.logits);
  const Shape& shape = type.shape;
  graph::require(type.placement == graph::Placement::sample && shape.size() == 4 && anchors > 0 &&
                     anchors <= kMostLevelAnchors && (shape[3] - leading) % anchors == 0 &&
                     (shape[3] - leading) / anchors > kFirstClass,
                 graph, "a YOLO head", "NHWC samples with 5 + classes channels for each anchor",
                 {level.logits});
  rows = static_cast<int>(shape[1]);
  columns = static_cast<int>(shape[2]);
  classes = static_cast<int>(shape[3] - leading) / anchors - kFirstClass;
  std::ranges::copy(level.anchors, &sizes[0]);
}

graph::Value yolo_candidates(graph::Graph& graph, const std::vector<YoloLevel>& levels,
                             const YoloDecoding& decoding) {
  std::vector<YoloGrid> grids;
  std::vector<graph::Value> logits;
  Index candidates = 0;
  for (const YoloLevel& level : levels) {
    logits.push_back(level.logits);
    candidates += grids.emplace_back(graph, level).slots();
    graph::require(grids.back().classes == grids.front().classes, graph, "yolo_candidates",
                   "levels with the same classes", logits);
  }
  const graph::Type type{DType::f32, {graph.batch(), candidates, kCorners + grids.at(0).classes}};
  return emit(graph, Candidates(grids, decoding), logits, type);
}

graph::Value assign_truths(graph::Graph& graph, const YoloLevel& level, graph::Value boxes,
                           graph::Value labels, const AnchorChoice& choice) {
  const graph::Type type = graph.type(labels);
  graph::require(
      type.dtype == DType::i32 && type.shape.size() == 2 &&
          graph.type(boxes) == graph::Type{DType::f32, {graph.batch(), type.shape[1], 4}} &&
          choice.mask.size() == level.anchors.size(),
      graph, "assign_truths",
      "fp32 boxes [N, M, 4], int32 labels [N, M] and a mask of the level's anchors",
      {boxes, labels});
  return emit(graph, AssignTruths(YoloGrid(graph, level), choice), {boxes, labels},
              {DType::i32, {graph.batch(), type.shape[1], 2}});
}

}  // namespace lockstep::tasks::detect
