#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"
#include "lockstep/graph/padded_pool.hpp"

#include "graph/onnx/forms.hpp"
#include "graph/ops/windows.hpp"

// Summing windows and spreading values over them are each other's derivative. With the windows'
// sizes as divisors they are average pooling, and without them, upsampling.
namespace lockstep::graph {
namespace {

struct Windows {
  Pooling pool;
  bool averaged;
  bool counts_padding = false;

  template <int W>
  LOCKSTEP_HD device::Pack<W> weighed(const device::Pack<W>& value, int y, int x) const {
    if (!averaged) return value;
    const Span rows = pool.down.pixels_of(y);
    const Span columns = pool.across.pixels_of(x);
    const int pixels = counts_padding ? pool.down.size * pool.across.size
                                      : (rows.end - rows.begin) * (columns.end - columns.begin);
    const float share = 1 / static_cast<float>(pixels);
    return device::generate<W>([&](int k) { return value[k] * share; });
  }
};

template <class T>
struct SumWindows {
  Windows windows;
  const T* pixels;
  T* sums;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Pooling& pool = windows.pool;
    const Pixel out = pool.out.pixel(row);
    const Span rows = pool.down.pixels_of(out.y);
    const Span columns = pool.across.pixels_of(out.x);
    device::Pack<W> sum{};
    for (int y = rows.begin; y < rows.end; ++y) {
      for (int x = columns.begin; x < columns.end; ++x) {
        sum = sum + device::load<W>(pixels + pool.in.row(out.sample, y, x) * pool.channels + c);
      }
    }
    device::store(sums + row * pool.channels + c, windows.weighed(sum, out.y, out.x));
  }
};

template <class T>
struct SpreadOverWindows {
  Windows windows;
  const T* values;
  T* pixels;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Pooling& pool = windows.pool;
    const Pixel in = pool.in.pixel(row);
    const Span rows = pool.down.windows_over(in.y);
    const Span columns = pool.across.windows_over(in.x);
    device::Pack<W> sum{};
    for (int y = rows.begin; y < rows.end; ++y) {
      for (int x = columns.begin; x < columns.end; ++x) {
        const Index window = pool.out.row(in.sample, y, x) * pool.channels + c;
        sum = sum + windows.weighed(device::load<W>(values + window), y, x);
      }
    }
    device::store(pixels + row * pool.channels + c, sum);
  }
};

class Resample final : public Op {
 public:
  Resample(const Windows& windows, bool spreads) : windows_(windows), spreads_(spreads) {}

  std::string_view name() const override {
    if (windows_.averaged) return spreads_ ? "average_pool.gradient" : "average_pool";
    return spreads_ ? "upsample" : "upsample.gradient";
  }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand y = lower[node.outputs[0]];
    const Windows windows = windows_;
    const bool spreads = spreads_;
    lower.launch(std::string(name()), x.dtype, [=]<class T>(T, Binder& on) {
      if (spreads) {
        device::map(on.queue(), y.rows(), y.columns(),
                    SpreadOverWindows<T>{windows, on.read<T>(x), on.write<T>(y)});
      } else {
        device::map(on.queue(), y.rows(), y.columns(),
                    SumWindows<T>{windows, on.read<T>(x), on.write<T>(y)});
      }
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    if (windows_.counts_padding) return padded_average_to_onnx(onnx, node, windows_.pool);
    if (windows_.averaged) return pool_to_onnx(onnx, node, "AveragePool", windows_.pool);
    upsample_to_onnx(onnx, node, windows_.pool.down.size);
  }

  void derive(Backward& backward) const override {
    backward.of_input[0] = emit(backward.graph, Resample(windows_, !spreads_), {backward.gradient},
                                backward.graph.type(backward.node.inputs[0]));
  }

 private:
  Windows windows_;
  bool spreads_;
};

Value average_windows(Graph& graph, Value x, const PoolWindow& window, bool counts_padding) {
  const Type in = require_images(graph, "average_pool", x);
  const Pooling pool(Sweep::of(in.shape[1], window), Sweep::of(in.shape[2], window), in.shape[3]);
  require(pool.down.fits() && pool.across.fits() && !(counts_padding && window.ceil), graph,
          "average_pool", "a window that fits", {x});
  return emit(graph, Resample({pool, true, counts_padding}, false), {x},
              {in.dtype, pool.output(graph.batch())});
}

}  // namespace

Type require_images(const Graph& graph, std::string_view op, Value x) {
  Type type = graph.type(x);
  require(type.placement == Placement::sample && type.is_image(), graph, op, "NHWC samples", {x});
  return type;
}

Value average_pool(Graph& graph, Value x, const PoolWindow& window) {
  return average_windows(graph, x, window, false);
}

Value padded_average_pool(Graph& graph, Value x, const PoolWindow& window) {
  return average_windows(graph, x, window, true);
}

Value upsample(Graph& graph, Value x, Index factor) {
  Type type = require_images(graph, "upsample", x);
  require(factor > 0, graph, "upsample", "a positive factor", {x});
  if (factor == 1) return x;
  type.shape[1] *= factor;
  type.shape[2] *= factor;
  const PoolWindow window{.size = factor, .stride = factor};
  const Pooling pool(Sweep::of(type.shape[1], window), Sweep::of(type.shape[2], window),
                     type.shape[3]);
  return emit(graph, Resample({pool, false}, true), {x}, type);
}

}  // namespace lockstep::graph
