#include <cfloat>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/math.hpp"
#include "lockstep/graph/column_sums.hpp"
#include "lockstep/graph/onnx.hpp"
#include "lockstep/graph/op.hpp"

#include "tasks/reid/ops/heads.hpp"

namespace lockstep::tasks::reid {
namespace {

using device::Array;
using device::generate;
using device::load;
using device::Pack;
using graph::Binder;
using graph::Operand;

constexpr float kFloor = 1e-6F;

LOCKSTEP_HD float floored(float x) {
  return x < kFloor ? kFloor : x;
}

template <class T>
struct PowerMeans {
  static constexpr int kSums = 2;
  const T* x;
  const float* power;
  device::ColumnExtent extent;
  float* y;
  /// The derivative of `y` by the power.
  float* slopes;

  template <int W>
  LOCKSTEP_HD Array<Pack<W>, 2> terms(Index /*image*/, Index row, Index c) const {
    const float p = *power;
    const auto value = load<W>(x + row * extent.columns + c);
    const auto logarithm = generate<W>([&](int k) { return device::log(floored(value[k])); });
    const auto raised = generate<W>([&](int k) { return device::exp(p * logarithm[k]); });
    return {{raised, generate<W>([&](int k) { return raised[k] * logarithm[k]; })}};
  }

  LOCKSTEP_HD void finish(Index image, Index c, const Pack<2>& sums) const {
    // The floor to a power above 6.3 underflows, in a channel that is zero everywhere.
    const bool underflows = sums[0] < FLT_MIN;
    const float log_mean = device::log(sums[0] / static_cast<float>(extent.rows)) / *power;
    const float mean = underflows ? kFloor : device::exp(log_mean);
    y[image * extent.columns + c] = mean;
    slopes[image * extent.columns + c] =
        underflows ? 0 : mean / *power * (sums[1] / sums[0] - log_mean);
  }
};

/// dy (x / y)^(p - 1) / pixels.
template <class T>
struct ToPixels {
  const float* dy;
  const T* x;
  const float* power;
  const float* y;
  unsigned pixels;
  Index channels;
  T* dx;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Index entry = static_cast<unsigned>(row) / pixels * channels + c;
    const float exponent = *power - 1;
    const auto value = load<W>(x + row * channels + c);
    const auto mean = load<W>(y + entry);
    const auto gradient = load<W>(dy + entry);
    device::store(
        dx + row * channels + c, generate<W>([&](int k) {
          const float pull = device::exp(exponent * device::log(floored(value[k]) / mean[k]));
          return gradient[k] * (value[k] < kFloor ? 0 : pull) / static_cast<float>(pixels);
        }));
  }
};

struct ToPower {
  static constexpr int kSums = 1;
  const float* dy;
  const float* slopes;
  float* dpower;

  template <int W>
  LOCKSTEP_HD Array<Pack<W>, 1> terms(Index /*lane*/, Index i, Index /*column*/) const {
    return {{generate<W>([&](int /*only*/) { return dy[i] * slopes[i]; })}};
  }
  LOCKSTEP_HD void finish(Index lane, Index /*column*/, const Pack<1>& sum) const {
    dpower[lane] = sum[0];
  }
};

struct PowerGradient final : graph::Op {
  std::string_view name() const override { return "gem_pool.power_gradient"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand dy = lower[node.inputs[0]];
    const Operand slopes = lower[node.inputs[1]];
    const Operand dpower = lower[node.outputs[0]];
    lower.launch(
        std::string(name()),
        [=](Binder& on) {
          sum_columns(on, {dpower.size(), dy.size() / dpower.size(), 1},
                      ToPower{on.read<float>(dy), on.read<float>(slopes), on.write<float>(dpower)});
        },
        device::Stream::side);
  }
};

struct PixelGradient final : graph::Op {
  std::string_view name() const override { return "gem_pool.gradient"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand dy = lower[node.inputs[0]];
    const Operand x = lower[node.inputs[1]];
    const Operand power = lower[node.inputs[2]];
    const Operand y = lower[node.inputs[3]];
    const Operand dx = lower[node.outputs[0]];
    lower.launch(std::string(name()), x.dtype, [=]<class T>(T, Binder& on) {
      device::map(
          on.queue(), x.rows(), x.columns(),
          ToPixels<T>{on.read<float>(dy), on.read<T>(x), on.read<float>(power), on.read<float>(y),
                      static_cast<unsigned>(x.rows() / y.rows()), x.columns(), on.write<T>(dx)});
    });
  }
};

struct GemPool final : graph::Op {
  std::string_view name() const override { return "gem_pool"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand power = lower[node.inputs[1]];
    const Operand y = lower[node.outputs[0]];
    const Operand slopes = lower[node.outputs[1]];
    const device::ColumnExtent extent{y.rows(), x.rows() / y.rows(), x.columns()};
    lower.launch(std::string(name()), x.dtype, [=]<class T>(T, Binder& on) {
      sum_columns(on, extent,
                  PowerMeans<T>{on.read<T>(x), on.read<float>(power), extent, on.write<float>(y),
                                on.write<float>(slopes)});
    });
  }

  void to_onnx(graph::OnnxGraph& onnx, const graph::Node& node) const override {
    const std::string power = onnx[node.inputs[1]];
    const std::string x = onnx.add("Clip", {onnx[node.inputs[0]], onnx.scalar(kFloor)});
    const std::string mean = onnx.add("GlobalAveragePool", {onnx.add("Pow", {x, power})});
    const std::string root = onnx.add("Pow", {mean, onnx.add("Reciprocal", {power})});
    onnx.define(node.outputs[0], onnx.add("Flatten", {root}));
  }

  void derive(graph::Backward& backward) const override {
    graph::Graph& graph = backward.graph;
    const graph::Node& node = backward.node;
    backward.of_input = {emit(graph, PixelGradient{},
                              {backward.gradient, node.inputs[0], node.inputs[1], node.outputs[0]},
                              graph.type(node.inputs[0])),
                         emit(graph, PowerGradient{}, {backward.gradient, node.outputs[1]},
                              {DType::f32, {1}, graph::Placement::lane})};
  }
};

}  // namespace

graph::Value gem_pool(graph::Graph& graph, graph::Value x, graph::Value power) {
  const graph::Type type = graph.type(x);
  require(type.placement == graph::Placement::sample && type.shape.size() == 4 &&
              graph.type(power) == graph::Type{DType::f32, {1}, graph::Placement::replicated},
          graph, "gem_pool", "NHWC samples and one fp32 power", {x, power});
  const graph::Type pooled{DType::f32, {type.shape[0], type.shape[3]}};
  return graph.add(std::make_shared<GemPool>(), {x, power}, {pooled, pooled})[0];
}

}  // namespace lockstep::tasks::reid
