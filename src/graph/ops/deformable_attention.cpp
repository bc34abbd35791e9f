#include <algorithm>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/math.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/query_ops.hpp"

#include "graph/onnx/token_forms.hpp"
#include "graph/ops/taps.hpp"

namespace lockstep::graph {
namespace {

/// The share of a box's side by which an offset of 1 moves a point.
LOCKSTEP_HD float reach_of(const Gathering& gathering) {
  return 0.5F / static_cast<float>(gathering.points);
}

/// The taps of one head of one query.
template <class T>
struct PlacePoints {
  Gathering gathering;
  const float* boxes;
  const T* offsets;
  const T* logits;
  Tap* taps;

  LOCKSTEP_HD void operator()(Index head) const {
    const float* box = boxes + Index{static_cast<unsigned>(head) / gathering.heads} * 4;
    const Index first = head * gathering.points;
    const Index end = first + gathering.points;
    float top = -INFINITY;
    for (Index i = first; i < end; ++i) top = fmaxf(top, to_float(logits[i]));
    float total = 0;
    for (Index i = first; i < end; ++i) total += device::exp(to_float(logits[i]) - top);
    for (Index i = first; i < end; ++i) {
      const auto along = [&](int axis, int side) {
        const float move = to_float(offsets[2 * i + axis]) * reach_of(gathering);
        return fmaf(fmaf(move, box[2 + axis], box[axis]), static_cast<float>(side), -0.5F);
      };
      taps[i] = gathering.tap_at(along(1, gathering.in.height), along(0, gathering.in.width),
                                 device::exp(to_float(logits[i]) - top) / total);
    }
  }
};

template <class T>
struct SlopesOfPoints {
  Gathering gathering;
  const Tap* taps;
  const T* map;
  const T* dresult;
  TapSlopes* slopes;

  LOCKSTEP_HD void operator()(Index i) const {
    slopes[i] = gathering.slopes(map, dresult, i, taps[i]);
  }
};

/// One query, whose box gets the sum over its points.
template <class T>
struct ToQueryPoints {
  Gathering gathering;
  const Tap* taps;
  const TapSlopes* slopes;
  const float* boxes;
  const T* offsets;
  float* dboxes;
  T* doffsets;
  T* dlogits;

  LOCKSTEP_HD void operator()(Index query) const {
    device::Pack<4> dbox{};
    for (Index head = query * gathering.heads; head < (query + 1) * gathering.heads; ++head) {
      const Index first = head * gathering.points;
      const Index end = first + gathering.points;
      float usual = 0;
      for (Index i = first; i < end; ++i) usual = fmaf(taps[i].mask, slopes[i].mask, usual);
      for (Index i = first; i < end; ++i) {
        dlogits[i] = from_float<T>(taps[i].mask * (slopes[i].mask - usual));
        const auto along = [&](int axis, float slope) {
          const float by_move = slope * reach_of(gathering);
          doffsets[2 * i + axis] = from_float<T>(by_move * boxes[4 * query + 2 + axis]);
          dbox[axis] += slope;
          dbox[2 + axis] = fmaf(by_move, to_float(offsets[2 * i + axis]), dbox[2 + axis]);
        };
        along(0, slopes[i].right * static_cast<float>(gathering.in.width));
        along(1, slopes[i].down * static_cast<float>(gathering.in.height));
      }
    }
    device::store(dboxes + 4 * query, dbox);
  }
};

/// Inputs: the result's gradient, the taps, the map, the boxes and the offsets.
class QueryPointsGradient final : public Op {
 public:
  explicit QueryPointsGradient(const Gathering& gathering) : gathering_(gathering) {}

  std::string_view name() const override { return "deformable_attention.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dresult = lower[node.inputs[0]];
    const Operand taps = lower[node.inputs[1]];
    const Operand map = lower[node.inputs[2]];
    const Operand boxes = lower[node.inputs[3]];
    const Operand offsets = lower[node.inputs[4]];
    const Operand dboxes = lower[node.outputs[0]];
    const Operand doffsets = lower[node.outputs[1]];
    const Operand dlogits = lower[node.outputs[2]];
    const Gathering gathering = gathering_;
    lower.launch(std::string(name()), map.dtype, [=]<class T>(T, Binder& on) {
      auto* slopes = static_cast<TapSlopes*>(on.scratch(taps.rows() * sizeof(TapSlopes)));
      device::for_each(on.queue(), taps.rows(),
                       SlopesOfPoints<T>{gathering, on.read<Tap>(taps), on.read<T>(map),
                                         on.read<T>(dresult), slopes});
      device::for_each(
          on.queue(), boxes.rows(),
          ToQueryPoints<T>{gathering, on.read<Tap>(taps), slopes, on.read<float>(boxes),
                           on.read<T>(offsets), on.write<float>(dboxes), on.write<T>(doffsets),
                           on.write<T>(dlogits)});
    });
  }

 private:
  Gathering gathering_;
};

/// Inputs: the map, the boxes, the offsets and the logits.
class DeformableAttention final : public Op {
 public:
  explicit DeformableAttention(const Gathering& gathering) : gathering_(gathering) {}

  std::string_view name() const override { return "deformable_attention"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand map = lower[node.inputs[0]];
    const Operand boxes = lower[node.inputs[1]];
    const Operand offsets = lower[node.inputs[2]];
    const Operand logits = lower[node.inputs[3]];
    const Operand result = lower[node.outputs[0]];
    const Operand taps = lower[node.outputs[1]];
    const Gathering gathering = gathering_;
    lower.launch(std::string(name()), map.dtype, [=]<class T>(T, Binder& on) {
      device::for_each(on.queue(), boxes.rows() * gathering.heads,
                       PlacePoints<T>{gathering, on.read<float>(boxes), on.read<T>(offsets),
                                      on.read<T>(logits), on.write<Tap>(taps)});
      read_taps(on, gathering, map, taps, result);
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    deformable_attention_to_onnx(onnx, node, gathering_.heads, gathering_.points);
  }

  void derive(Backward& backward) const override {
    Graph& graph = backward.graph;
    const std::vector<Value>& in = backward.node.inputs;
    const Value taps = backward.node.outputs[1];
    backward.of_input[0] = gradient_through_taps(graph, gathering_, in[0], taps, backward.gradient);
    std::ranges::copy(graph.add(std::make_shared<QueryPointsGradient>(gathering_),
                                {backward.gradient, taps, in[0], in[1], in[2]},
                                {graph.type(in[1]), graph.type(in[2]), graph.type(in[3])}),
                      backward.of_input.begin() + 1);
  }

 private:
  Gathering gathering_;
};

}  // namespace

Value deformable_attention(Graph& graph, Value map, const QueryPoints& points, Index heads) {
  constexpr std::string_view kName = "deformable_attention";
  const Type in = require_images(graph, kName, map);
  const auto& [boxes, offsets, logits] = points;
  const Shape shape = graph.type(logits).shape;
  require(shape.size() == 3 && heads > 0 && shape[2] % heads == 0 && in.shape[3] % heads == 0 &&
              std::max(in.shape[1], in.shape[2]) < INT16_MAX &&
              graph.type(boxes) == Type{DType::f32, {shape[0], shape[1], 4}} &&
              graph.type(offsets) == Type{in.dtype, {shape[0], shape[1], 2 * shape[2]}} &&
              graph.type(logits) == Type{in.dtype, shape},
          graph, kName, fmt::format("a map, boxes, offsets and logits for {} heads", heads),
          {map, boxes, offsets, logits});
  const Gathering gathering{Plane(in.shape), in.shape[3] / heads,
                            static_cast<unsigned>(shape[1] * shape[2]),
                            static_cast<unsigned>(heads), static_cast<unsigned>(shape[2] / heads)};
  return graph.add(std::make_shared<DeformableAttention>(gathering), {map, boxes, offsets, logits},
                   {{in.dtype, {shape[0], shape[1], in.shape[3]}}, gathering.table(shape[0])})[0];
}

}  // namespace lockstep::graph
