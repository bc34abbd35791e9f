#include "tasks/detect/rfdetr/ops/boxes.hpp"

#include <cmath>
#include <numbers>

#include "lockstep/device/kernels/each_row.hpp"
#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/math.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/onnx.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep::tasks::detect::rfdetr {
namespace {

using graph::Binder;
using graph::Lowering;
using graph::Node;
using graph::OnnxGraph;
using graph::Operand;
using graph::Value;

/// Keeps a side finite through the three steps that it takes.
constexpr float kLargestGrowth = 20;
constexpr float kTurn = 2 * std::numbers::pi_v<float>;

LOCKSTEP_HD float growth(float step) {
  return device::exp(device::clamp(step, -kLargestGrowth, kLargestGrowth));
}

/// One axis of one box.
struct MoveAlong {
  const float* boxes;
  const float* steps;
  float* moved;

  LOCKSTEP_HD void operator()(Index axis) const {
    const Index i = axis / 2 * 4 + axis % 2;
    moved[i] = fmaf(steps[i], boxes[i + 2], boxes[i]);
    moved[i + 2] = growth(steps[i + 2]) * boxes[i + 2];
  }
};

struct MoveBackAlong {
  const float* dmoved;
  const float* boxes;
  const float* steps;
  float* dboxes;
  float* dsteps;

  LOCKSTEP_HD void operator()(Index axis) const {
    const Index i = axis / 2 * 4 + axis % 2;
    const float by_side = dmoved[i + 2] * growth(steps[i + 2]);
    dboxes[i] = dmoved[i];
    dboxes[i + 2] = fmaf(dmoved[i], steps[i], by_side);
    dsteps[i] = dmoved[i] * boxes[i + 2];
    dsteps[i + 2] = by_side * boxes[i + 2];
  }
};

struct MovedBoxesGradient final : graph::Op {
  std::string_view name() const override { return "moved_boxes.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dmoved = lower[node.inputs[0]];
    const Operand boxes = lower[node.inputs[1]];
    const Operand steps = lower[node.inputs[2]];
    const Operand dboxes = lower[node.outputs[0]];
    const Operand dsteps = lower[node.outputs[1]];
    lower.launch(std::string(name()), [=](Binder& on) {
      device::for_each(
          on.queue(), 2 * boxes.rows(),
          MoveBackAlong{on.read<float>(dmoved), on.read<float>(boxes), on.read<float>(steps),
                        on.write<float>(dboxes), on.write<float>(dsteps)});
    });
  }
};

struct MovedBoxes final : graph::Op {
  std::string_view name() const override { return "moved_boxes"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand boxes = lower[node.inputs[0]];
    const Operand steps = lower[node.inputs[1]];
    const Operand moved = lower[node.outputs[0]];
    lower.launch(std::string(name()), [=](Binder& on) {
      device::for_each(
          on.queue(), 2 * boxes.rows(),
          MoveAlong{on.read<float>(boxes), on.read<float>(steps), on.write<float>(moved)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    const auto half = [&](int input, Index first) {
      return onnx.slice(onnx[node.inputs[input]], 2, {first, first + 2});
    };
    const std::string sides = half(0, 2);
    const std::string centres = onnx.add("Add", {half(0, 0), onnx.add("Mul", {half(1, 0), sides})});
    const std::string logs =
        onnx.add("Clip", {half(1, 2), onnx.scalar(-kLargestGrowth), onnx.scalar(kLargestGrowth)});
    const std::string grown = onnx.add("Mul", {onnx.add("Exp", {logs}), sides});
    onnx.define(node.outputs[0], onnx.add("Concat", {centres, grown}, {{"axis", Index{2}}}));
  }

  void derive(graph::Backward& backward) const override {
    const std::vector<Value>& in = backward.node.inputs;
    const graph::Type type = backward.graph.type(in[0]);
    backward.of_input = backward.graph.add(std::make_shared<MovedBoxesGradient>(),
                                           {backward.gradient, in[0], in[1]}, {type, type});
  }
};

/// sin(2 pi `turns`), by Taylor's series on the quarter turn either side of 0.
LOCKSTEP_HD float sine_of(float turns) {
  const float within = turns - rintf(turns);
  const float x = kTurn * (fabsf(within) > 0.25F ? copysignf(0.5F, within) - within : within);
  const float z = x * x;
  float series = fmaf(z, -1.0F / 39916800, 1.0F / 362880);
  series = fmaf(z, series, -1.0F / 5040);
  series = fmaf(z, series, 1.0F / 120);
  series = fmaf(z, series, -1.0F / 6);
  return fmaf(x * z, series, x);
}

/// A row for each number of each box, with x and y exchanged. A cosine is a quarter turn ahead.
struct Waves {
  const float* boxes;
  const float* frequencies;
  Index channels;

  LOCKSTEP_HD static Index number_of(Index row) { return row % 4 < 2 ? row ^ 1 : row; }

  template <int W>
  LOCKSTEP_HD device::Pack<W> at(Index row, Index c, float ahead) const {
    const float number = boxes[number_of(row)];
    const auto frequency = device::load<W>(frequencies + c);
    const int first = static_cast<int>(c);
    return device::generate<W>([&](int k) {
      return sine_of(
          fmaf(number, frequency[k], ahead + 0.25F * static_cast<float>((first + k) & 1)));
    });
  }
};

template <class T>
struct StoreWaves {
  Waves waves;
  T* result;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    device::store(result + row * waves.channels + c, waves.at<W>(row, c, 0));
  }
};

template <class T>
struct ThroughWaves {
  Waves waves;
  const T* dresult;
  float* dboxes;

  template <int W>
  LOCKSTEP_HD void at(Index row, const device::Row<W>& across) const {
    const float sum = across.sum([&](int c) {
      return device::load<W>(dresult + row * waves.channels + c) * waves.at<W>(row, c, 0.25F) *
             device::load<W>(waves.frequencies + c);
    });
    if (across.leads()) dboxes[Waves::number_of(row)] = kTurn * sum;
  }
};

/// Inputs: the boxes, the frequencies and, going back, the result's gradient.
struct BoxWaves final : graph::Op {
  std::string_view name() const override { return "box_waves"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand boxes = lower[node.inputs[0]];
    const Operand frequencies = lower[node.inputs[1]];
    const Operand dresult = lower[node.inputs[2]];
    const Operand out = lower[node.outputs[0]];
    const auto waves = [=](Binder& on) {
      return Waves{on.read<float>(boxes), on.read<float>(frequencies), frequencies.size()};
    };
    if (dresult) {
      return lower.launch("box_waves.gradient", dresult.dtype, [=]<class T>(T, Binder& on) {
        device::each_row(on.queue(), boxes.size(), frequencies.size(),
                         ThroughWaves<T>{waves(on), on.read<T>(dresult), on.write<float>(out)});
      });
    }
    lower.launch("box_waves", out.dtype, [=]<class T>(T, Binder& on) {
      device::map(on.queue(), boxes.size(), frequencies.size(),
                  StoreWaves<T>{waves(on), on.write<T>(out)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    const Shape shape = onnx.graph().type(node.outputs[0]).shape;
    std::vector<float> phases(shape[2] / 4);
    for (std::size_t c = 1; c < phases.size(); c += 2) phases[c] = kTurn / 4;
    const std::string numbers = onnx.add(
        "Gather", {onnx[node.inputs[0]], onnx.integers({1, 0, 2, 3})}, {{"axis", Index{2}}});
    const std::string scaled = onnx.add("Mul", {numbers, onnx.scalar(kTurn)});
    const std::string angles =
        onnx.add("Mul", {onnx.reshape(scaled, {0, shape[1], 4, 1}), onnx[node.inputs[1]]});
    const std::string ahead = onnx.constant(Tensor::from_floats({shape[2] / 4}, phases));
    const std::string sines = onnx.add("Sin", {onnx.add("Add", {angles, ahead})});
    onnx.define(node.outputs[0], onnx.reshape(sines, {0, shape[1], shape[2]}));
  }

  void derive(graph::Backward& backward) const override {
    const std::vector<Value>& in = backward.node.inputs;
    backward.of_input[0] = emit(backward.graph, BoxWaves{}, {in[0], in[1], backward.gradient},
                                backward.graph.type(in[0]));
  }
};

graph::Type require_boxes(const graph::Graph& graph, std::string_view op, Value boxes) {
  const graph::Type type = graph.type(boxes);
  require(
      type.shape.size() == 3 && type == graph::Type{DType::f32, {type.shape[0], type.shape[1], 4}},
      graph, op, "fp32 samples [N, Q, 4]", {boxes});
  return type;
}

}  // namespace

Value moved_boxes(graph::Graph& graph, Value boxes, Value steps) {
  const graph::Type type = require_boxes(graph, "moved_boxes", boxes);
  require(graph.type(steps) == type, graph, "moved_boxes", "a step for each box", {boxes, steps});
  return emit(graph, MovedBoxes{}, {boxes, steps}, type);
}

Value box_waves(graph::Graph& graph, Value boxes, Index channels, DType dtype) {
  const Shape shape = require_boxes(graph, "box_waves", boxes).shape;
  std::vector<float> frequencies(channels);
  for (Index c = 0; c < channels; ++c) {
    frequencies[c] = static_cast<float>(
        std::pow(1e4, -static_cast<double>(c - c % 2) / static_cast<double>(channels)));
  }
  return emit(graph, BoxWaves{},
              {boxes, graph.constant(Tensor::from_floats({channels}, frequencies)), {}},
              {dtype, {shape[0], shape[1], 4 * channels}});
}

}  // namespace lockstep::tasks::detect::rfdetr
