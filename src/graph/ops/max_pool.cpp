#include <cmath>
#include <cstdint>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

namespace lockstep::graph {
namespace {

/// A window's winner is stored as its place in the window, in a byte.
constexpr Index kLargestWindow = 16;

struct Pixel {
  Index sample;
  int y;
  int x;
};

struct Plane {
  int height;
  int width;

  explicit Plane(const Shape& nhwc)
      : height(static_cast<int>(nhwc[1])), width(static_cast<int>(nhwc[2])) {}

  LOCKSTEP_HD Pixel pixel(Index row) const {
    const auto index = static_cast<unsigned>(row);  // 64-bit division is slow on a GPU.
    const unsigned line = index / width;
    return {line / height, static_cast<int>(line % height), static_cast<int>(index % width)};
  }
  LOCKSTEP_HD Index row(Index sample, int y, int x) const {
    return (sample * height + y) * width + x;
  }
};

struct Pooling {
  Plane in;
  Plane out;
  Index channels;
  int size;
  int stride;
  int padding;

  Pooling(const PoolWindow& window, const Shape& input, const Shape& output)
      : in(input),
        out(output),
        channels(input[3]),
        size(static_cast<int>(window.size)),
        stride(static_cast<int>(window.stride)),
        padding(static_cast<int>(window.padding)) {}

  /// The first window that covers input position `at`, along either axis.
  LOCKSTEP_HD int first_window(int at) const {
    return at + padding < size ? 0 : (at + padding - size) / stride + 1;
  }
};

template <class T>
struct TakeLargest {
  Pooling pool;
  const T* x;
  T* y;
  std::uint8_t* winners;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Pixel out = pool.out.pixel(row);
    const int top = out.y * pool.stride - pool.padding;
    const int left = out.x * pool.stride - pool.padding;
    auto best = device::generate<W>([](int) { return -INFINITY; });
    device::Pack<W> winner{};
    for (int i = top < 0 ? -top : 0; i < pool.size && top + i < pool.in.height; ++i) {
      for (int j = left < 0 ? -left : 0; j < pool.size && left + j < pool.in.width; ++j) {
        const auto value =
            device::load<W>(x + pool.in.row(out.sample, top + i, left + j) * pool.channels + c);
        const auto place = static_cast<float>(i * pool.size + j);
        LOCKSTEP_SIMD
        for (int k = 0; k < W; ++k) {
          // A NaN wins and stays, so that it reaches the loss.
          const bool wins = value[k] > best[k] || std::isnan(value[k]);
          winner[k] = wins ? place : winner[k];
          best[k] = wins ? value[k] : best[k];
        }
      }
    }
    device::store(y + row * pool.channels + c, best);
    device::store(winners + row * pool.channels + c, winner);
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
    const int y = in.y + pool.padding;
    const int x = in.x + pool.padding;
    device::Pack<W> sum{};
    for (int i = pool.first_window(in.y); i < pool.out.height && i * pool.stride <= y; ++i) {
      for (int j = pool.first_window(in.x); j < pool.out.width && j * pool.stride <= x; ++j) {
        const Index window = pool.out.row(in.sample, i, j) * pool.channels + c;
        const auto place =
            static_cast<float>((y - i * pool.stride) * pool.size + x - j * pool.stride);
        const auto winner = device::load<W>(winners + window);
        const auto gradient = device::load<W>(dy + window);
        sum = sum +
              device::generate<W>([&](int k) { return winner[k] == place ? gradient[k] : 0.0F; });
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
  explicit MaxPool(const Pooling& pool) : pool_(pool) {}

  std::string_view name() const override { return "max_pool"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand y = lower[node.outputs[0]];
    const Operand winners = lower[node.outputs[1]];
    const Pooling pool = pool_;
    lower.launch("max_pool", x.dtype, [=]<class T>(T, Binder& on) {
      device::map(
          on.queue(), y.rows(), y.columns(),
          TakeLargest<T>{pool, on.read<T>(x), on.write<T>(y), on.write<std::uint8_t>(winners)});
    });
  }

  void derive(Backward& backward) const override {
    backward.of_input[0] =
        emit(backward.graph, MaxPoolGradient(pool_), {backward.gradient, backward.node.outputs[1]},
             backward.graph.type(backward.node.inputs[0]));
  }

 private:
  Pooling pool_;
};

Index window_count(Index length, const PoolWindow& window) {
  const Index room =
      length + 2 * window.padding - window.size + (window.ceil ? window.stride - 1 : 0);
  if (room < 0) return 0;
  const Index last = room / window.stride;
  const bool starts_inside = last * window.stride < length + window.padding;
  return starts_inside ? last + 1 : last;
}

}  // namespace

Value max_pool(Graph& graph, Value x, const PoolWindow& window) {
  const Type in = graph.type(x);
  require(in.placement == Placement::sample && in.shape.size() == 4 &&
              window.size <= kLargestWindow && 2 * window.padding <= window.size &&
              window_count(in.shape[1], window) > 0 && window_count(in.shape[2], window) > 0,
          graph, "max_pool", "NHWC samples and a window of up to 16 that fits them", {x});
  const Shape out{in.shape[0], window_count(in.shape[1], window), window_count(in.shape[2], window),
                  in.shape[3]};
  return graph.add(std::make_shared<MaxPool>(Pooling(window, in.shape, out)), {x},
                   {{in.dtype, out}, {DType::u8, out}})[0];
}

}  // namespace lockstep::graph
