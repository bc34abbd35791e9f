#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/column_sums.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "graph/onnx/forms.hpp"
#include "graph/ops/windows.hpp"

namespace lockstep::graph {
namespace {

device::ColumnExtent sample_extent(const Operand& x) {
  return {x.shape[0], x.rows() / x.shape[0], x.columns()};
}

template <class T>
struct Gated {
  const T* x;
  const float* gate;
  unsigned pixels;
  Index channels;
  T* y;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Index sample = static_cast<unsigned>(row) / pixels;
    const auto value = device::load<W>(x + row * channels + c);
    const auto factor = device::load<W>(gate + sample * channels + c);
    device::store(y + row * channels + c,
                  device::generate<W>([&](int k) { return value[k] * factor[k]; }));
  }
};

template <class T>
struct ProductSums {
  static constexpr int kSums = 1;
  const T* dy;
  const T* x;
  Index channels;
  float* dgate;

  template <int W>
  LOCKSTEP_HD device::Array<device::Pack<W>, 1> terms(Index /*sample*/, Index row, Index c) const {
    const auto gradient = device::load<W>(dy + row * channels + c);
    const auto value = device::load<W>(x + row * channels + c);
    return {{device::generate<W>([&](int k) { return gradient[k] * value[k]; })}};
  }
  LOCKSTEP_HD void finish(Index sample, Index c, const device::Pack<1>& sum) const {
    dgate[sample * channels + c] = sum[0];
  }
};

struct GateGradient final : Op {
  std::string_view name() const override { return "scale_channels.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dy = lower[node.inputs[0]];
    const Operand x = lower[node.inputs[1]];
    const Operand dgate = lower[node.outputs[0]];
    lower.launch("scale_channels.gradient", x.dtype, [=]<class T>(T, Binder& on) {
      sum_columns(
          on, sample_extent(x),
          ProductSums<T>{on.read<T>(dy), on.read<T>(x), x.columns(), on.write<float>(dgate)});
    });
  }
};

struct ScaleChannels final : Op {
  std::string_view name() const override { return "scale_channels"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand gate = lower[node.inputs[1]];
    const Operand y = lower[node.outputs[0]];
    const auto pixels = static_cast<unsigned>(sample_extent(x).rows);
    lower.launch("scale_channels", x.dtype, [=]<class T>(T, Binder& on) {
      device::map(
          on.queue(), x.rows(), x.columns(),
          Gated<T>{on.read<T>(x), on.read<float>(gate), pixels, x.columns(), on.write<T>(y)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override { gate_to_onnx(onnx, node); }

  void derive(Backward& backward) const override {
    Graph& graph = backward.graph;
    const Value x = backward.node.inputs[0];
    const Value gate = backward.node.inputs[1];
    backward.of_input = {scale_channels(graph, backward.gradient, gate),
                         emit(graph, GateGradient{}, {backward.gradient, x}, graph.type(gate))};
  }
};

}  // namespace

Value scale_channels(Graph& graph, Value x, Value gate) {
  const Type type = require_images(graph, "scale_channels", x);
  const Index channels = type.shape[3];
  require(graph.type(gate) == Type{DType::f32, {graph.batch(), channels}} ||
              graph.type(gate) == Type{DType::f32, {graph.batch(), 1, 1, channels}},
          graph, "scale_channels", "an fp32 gate for each sample and channel", {x, gate});
  return emit(graph, ScaleChannels{}, {x, gate}, type);
}

}  // namespace lockstep::graph
