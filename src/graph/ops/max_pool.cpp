#include "graph/ops/max_pool.hpp"

#include <bit>
#include <cstdint>
#include <cstring>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/norm_formulas.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "graph/onnx/forms.hpp"
#include "graph/ops/batch_norm.hpp"
#include "graph/ops/largest.hpp"
#include "graph/ops/windows.hpp"

namespace lockstep::graph {
namespace {

/// A window's winner is stored as its place in the window, in a byte.
constexpr int kLargestWindow = 256;
/// Larger windows are pooled across and then down, which finds the same winners in fewer steps.
constexpr int kLargestSquare = 3;

LOCKSTEP_HD int place_in(const Pooling& pool, int window_y, int window_x, int y, int x) {
  return (y - pool.down.start(window_y)) * pool.across.size + x - pool.across.start(window_x);
}

/// As device::load. On the host, GCC would widen the bytes in pairs, and reading them back stalls.
template <int W>
LOCKSTEP_HD device::Pack<W> load_places(const std::uint8_t* places) {
#ifndef __CUDA_ARCH__
  if constexpr (W == 8 && std::endian::native == std::endian::little) {
    std::int32_t low = 0;
    std::int32_t high = 0;
    std::memcpy(&low, places, 4);
    std::memcpy(&high, places + 4, 4);
    return device::generate<W>(
        [=](int k) { return static_cast<float>(((k < 4 ? low : high) >> (8 * (k & 3))) & 255); });
  }
#endif
  return device::load<W>(places);
}

/// With `OfNorm`, the values are those of a norm's output, which is formed as they are read.
template <class T, bool OfNorm>
struct TakeLargest {
  Pooling pool;
  device::NormOutput<T, device::Rectifier> norm;
  T* y;
  std::uint8_t* winners;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Pixel out = pool.out.pixel(row);
    const Span rows = pool.down.pixels_of(out.y);
    const Span columns = pool.across.pixels_of(out.x);
    decltype(norm.template constants<W>(c)) constants{};
    if (OfNorm) constants = norm.template constants<W>(c);
    auto largest = Largest<W>::of_none();
    for (int i = rows.begin; i < rows.end; ++i) {
      for (int j = columns.begin; j < columns.end; ++j) {
        auto value =
            device::load<W>(norm.first() + pool.in.row(out.sample, i, j) * pool.channels + c);
        if (OfNorm) value = device::rounded<T>(norm.alone(constants, value));
        largest.offer(value, place_in(pool, out.y, out.x, i, j));
      }
    }
    device::store(y + row * pool.channels + c, largest.value);
    device::store(winners + row * pool.channels + c, largest.place);
  }
};

/// Each input pixel collects from the windows that it won, so nothing is scattered.
template <class T>
struct CollectFromWindows {
  Pooling pool;
  const T* dy;
  const std::uint8_t* winners;
  T* dx;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Pixel in = pool.in.pixel(row);
    const Span rows = pool.down.windows_over(in.y);
    const Span columns = pool.across.windows_over(in.x);
    device::Pack<W> sum{};
    for (int i = rows.begin; i < rows.end; ++i) {
      for (int j = columns.begin; j < columns.end; ++j) {
        const Index window = pool.out.row(in.sample, i, j) * pool.channels + c;
        sum = sum + where_won(device::load<W>(dy + window), load_places<W>(winners + window),
                              place_in(pool, i, j, in.y, in.x));
      }
    }
    device::store(dx + row * pool.channels + c, sum);
  }
};

class MaxPoolGradient final : public Op {
 public:
  explicit MaxPoolGradient(const Pooling& pool) : pool_(pool) {}

  std::string_view name() const override { return "max_pool.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dy = lower[node.inputs[0]];
    const Operand winners = lower[node.inputs[1]];
    const Operand dx = lower[node.outputs[0]];
    const Pooling pool = pool_;
    lower.launch("max_pool.gradient", dy.dtype, [=]<class T>(T, Binder& on) {
      device::map(on.queue(), dx.rows(), dx.columns(),
                  CollectFromWindows<T>{pool, on.read<T>(dy), on.read<std::uint8_t>(winners),
                                        on.write<T>(dx)});
    });
  }

 private:
  Pooling pool_;
};

class MaxPool final : public Op {
 public:
  explicit MaxPool(const Pooling& pool, Node norm = {}) : pool_(pool), norm_(std::move(norm)) {}

  const Pooling& pooling() const { return pool_; }

  std::string_view name() const override { return "max_pool"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand y = lower[node.outputs[0]];
    const Operand winners = lower[node.outputs[1]];
    const Pooling pool = pool_;
    const bool of_norm = norm_.op != nullptr;
    const NormBinding input =
        of_norm ? dynamic_cast<const NormPassOp&>(*norm_.op).bind(lower, norm_)
                : [=](Binder& on) { return device::NormOperands{.x = on.read(x)}; };
    lower.launch(of_norm ? "batch_norm+max_pool" : "max_pool", x.dtype,
                 [=]<class T>(T, Binder& on) {
                   const device::NormOperands from = input(on);
                   const auto take = [&]<bool OfNorm>(std::bool_constant<OfNorm>) {
                     device::map(on.queue(), y.rows(), y.columns(),
                                 TakeLargest<T, OfNorm>{pool,
                                                        {{from, {from.rectifies}}},
                                                        on.write<T>(y),
                                                        on.write<std::uint8_t>(winners)});
                   };
                   of_norm ? take(std::true_type()) : take(std::false_type());
                 });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    pool_to_onnx(onnx, node, "MaxPool", pool_);
  }

  void derive(Backward& backward) const override {
    backward.of_input[0] =
        emit(backward.graph, MaxPoolGradient(pool_), {backward.gradient, backward.node.outputs[1]},
             backward.graph.type(backward.node.inputs[0]));
  }

 private:
  Pooling pool_;
  /// Without its outputs, if the pool has absorbed one.
  Node norm_;
};

Value pool_once(Graph& graph, Value x, const Sweep& down, const Sweep& across) {
  const Type in = graph.type(x);
  const Pooling pool(down, across, in.shape[3]);
  const Shape out = pool.output(graph.batch());
  return graph.add(std::make_shared<MaxPool>(pool), {x}, {{in.dtype, out}, {DType::u8, out}})[0];
}

Value pool_squares(Graph& graph, Value x, const Sweep& down, const Sweep& across) {
  require(down.fits() && across.fits() && down.size <= kLargestWindow, graph, "max_pool",
          "a window of up to 256 that fits the images", {x});
  if (down.size <= kLargestSquare) return pool_once(graph, x, down, across);
  const Value lines = pool_once(graph, x, {down.length, down.length}, across);
  return pool_once(graph, lines, down, {across.windows, across.windows});
}

}  // namespace

std::optional<Node> pool_of_norm(const Node& pool, const Node& norm) {
  const auto* op = dynamic_cast<const MaxPool*>(pool.op.get());
  if (op == nullptr) return std::nullopt;
  return Node{std::make_shared<MaxPool>(op->pooling(), Node{norm.op, norm.inputs}), norm.inputs,
              pool.outputs};
}

Value max_pool(Graph& graph, Value x, const PoolWindow& window) {
  const Shape in = require_images(graph, "max_pool", x).shape;
  return pool_squares(graph, x, Sweep::of(in[1], window), Sweep::of(in[2], window));
}

Value darknet_max_pool(Graph& graph, Value x, Index size, Index stride, Index total_padding) {
  const Shape in = require_images(graph, "max_pool", x).shape;
  const auto sweep = [&](Index length) {
    const Index room = length + total_padding - size;
    return Sweep::of(length, room < 0 || stride < 1 ? 0 : room / stride + 1,
                     {size, stride, total_padding / 2});
  };
  return pool_squares(graph, x, sweep(in[1]), sweep(in[2]));
}

}  // namespace lockstep::graph
