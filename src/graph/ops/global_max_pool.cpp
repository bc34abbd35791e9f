#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "graph/onnx/forms.hpp"
#include "graph/ops/largest.hpp"
#include "graph/ops/windows.hpp"

namespace lockstep::graph {
namespace {

/// A winner is stored as a float.
constexpr Index kMostPixels = Index{1} << 24;

template <class T>
struct LargestOfImage {
  const T* x;
  int pixels;
  Index channels;
  float* y;
  float* winners;

  template <int W>
  LOCKSTEP_HD void at(Index sample, Index c) const {
    auto largest = Largest<W>::of_none();
    LOCKSTEP_UNROLL_4
    for (int pixel = 0; pixel < pixels; ++pixel) {
      largest.offer(device::load<W>(x + (sample * pixels + pixel) * channels + c), pixel);
    }
    device::store(y + sample * channels + c, largest.value);
    device::store(winners + sample * channels + c, largest.place);
  }
};

template <class T>
struct ToWinners {
  const float* dy;
  const float* winners;
  unsigned pixels;
  Index channels;
  T* dx;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Index i = Index{static_cast<unsigned>(row) / pixels} * channels + c;
    device::store(dx + row * channels + c,
                  where_won(device::load<W>(dy + i), device::load<W>(winners + i),
                            static_cast<int>(static_cast<unsigned>(row) % pixels)));
  }
};

struct GlobalMaxPoolGradient final : Op {
  std::string_view name() const override { return "global_max_pool.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dy = lower[node.inputs[0]];
    const Operand winners = lower[node.inputs[1]];
    const Operand dx = lower[node.outputs[0]];
    const auto pixels = static_cast<unsigned>(dx.shape[1] * dx.shape[2]);
    lower.launch("global_max_pool.gradient", dx.dtype, [=]<class T>(T, Binder& on) {
      device::map(on.queue(), dx.rows(), dx.columns(),
                  ToWinners<T>{on.read<float>(dy), on.read<float>(winners), pixels, dx.columns(),
                               on.write<T>(dx)});
    });
  }
};

struct GlobalMaxPool final : Op {
  std::string_view name() const override { return "global_max_pool"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand y = lower[node.outputs[0]];
    const Operand winners = lower[node.outputs[1]];
    const auto pixels = static_cast<int>(x.shape[1] * x.shape[2]);
    lower.launch("global_max_pool", x.dtype, [=]<class T>(T, Binder& on) {
      device::map(on.queue(), y.rows(), y.columns(),
                  LargestOfImage<T>{on.read<T>(x), pixels, y.columns(), on.write<float>(y),
                                    on.write<float>(winners)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    global_pool_to_onnx(onnx, node, "GlobalMaxPool");
  }

  void derive(Backward& backward) const override {
    backward.of_input[0] =
        emit(backward.graph, GlobalMaxPoolGradient{}, {backward.gradient, backward.node.outputs[1]},
             backward.graph.type(backward.node.inputs[0]));
  }
};

}  // namespace

Value global_max_pool(Graph& graph, Value x) {
  const Shape shape = require_images(graph, "global_max_pool", x).shape;
  require(shape[1] * shape[2] <= kMostPixels, graph, "global_max_pool", "up to 2^24 pixels", {x});
  const Type out{DType::f32, {shape[0], shape[3]}};
  return graph.add(std::make_shared<GlobalMaxPool>(), {x}, {out, out})[0];
}

}  // namespace lockstep::graph
