#include "graph/ops/deformable.hpp"

#include <algorithm>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/math.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/ops.hpp"

#include "graph/onnx/forms.hpp"
#include "graph/ops/convolution.hpp"

namespace lockstep::graph {
namespace {

template <class T>
struct PlaceTaps {
  Sampling sampling;
  const T* offsets;
  Tap* taps;

  LOCKSTEP_HD void operator()(Index row) const {
    const Pooling& windows = sampling.windows;
    const auto tap = static_cast<unsigned>(row);
    const Pixel out = windows.out.pixel(tap / sampling.taps_per_window());
    const auto place = static_cast<int>(tap % sampling.taps_per_window());
    const Sampling::Channels at = sampling.channels_of(row);
    const int i = windows.down.start(out.y) + place / windows.across.size;
    const int j = windows.across.start(out.x) + place % windows.across.size;
    const float y = static_cast<float>(i) + to_float(offsets[at.move]);
    const float x = static_cast<float>(j) + to_float(offsets[at.move + 1]);
    const float mask = device::sigmoid(to_float(offsets[at.logit]));
    if (y >= -1 && y < static_cast<float>(windows.in.height) && x >= -1 &&
        x < static_cast<float>(windows.in.width)) {
      const float top = floorf(y);
      const float left = floorf(x);
      taps[row] = {static_cast<std::int16_t>(top), static_cast<std::int16_t>(left), y - top,
                   x - left, mask};
    } else {
      // An offset that is not a number must reach the loss.
      taps[row] = {Tap::kOutside, Tap::kOutside, 0, 0, std::isnan(x + y) ? NAN : mask};
    }
  }
};

template <class T>
struct Interpolate {
  Sampling sampling;
  const T* x;
  const Tap* taps;
  T* columns;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Tap tap = taps[row];
    device::Pack<W> sum{};
    LOCKSTEP_UNROLL
    for (int corner = 0; corner < Tap::kCorners; ++corner) {
      const auto value = sampling.corner_of<W>(x, row, tap, corner, c);
      const float weight = tap.weight(corner);
      sum = device::generate<W>([&](int k) { return fmaf(weight, value[k], sum[k]); });
    }
    device::store(columns + row * sampling.windows.channels + c, sum);
  }
};

class SampleColumns final : public Op {
 public:
  explicit SampleColumns(const Sampling& sampling) : sampling_(sampling) {}

  std::string_view name() const override { return "deformable.columns"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand offsets = lower[node.inputs[1]];
    const Operand columns = lower[node.outputs[0]];
    const Operand taps = lower[node.outputs[1]];
    const Sampling sampling = sampling_;
    lower.launch("deformable.columns", x.dtype, [=]<class T>(T, Binder& on) {
      device::for_each(on.queue(), taps.rows(),
                       PlaceTaps<T>{sampling, on.read<T>(offsets), on.write<Tap>(taps)});
      device::map(
          on.queue(), taps.rows(), x.columns(),
          Interpolate<T>{sampling, on.read<T>(x), on.write<Tap>(taps), on.write<T>(columns)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    deformable_columns_to_onnx(onnx, node, sampling_.windows);
  }

  void derive(Backward& backward) const override { derive_sampling(backward, sampling_); }

 private:
  Sampling sampling_;
};

}  // namespace

Value deformable_convolution(Graph& graph, Value x, Value offsets, Value weight,
                             const ConvOptions& options) {
  constexpr std::string_view kName = "deformable_convolution";
  const Type in = require_images(graph, kName, x);
  const Type filter = graph.type(weight);
  require(filter.placement == Placement::replicated && filter.shape.size() == 4 &&
              filter.shape[3] == in.shape[3] && options.groups == 1 &&
              std::max(in.shape[1], in.shape[2]) < INT16_MAX,
          graph, kName, "sides below 32767 and an OHWI weight without groups", {x, weight});
  const auto sweep = [&](std::size_t axis) {
    const PoolWindow window{filter.shape[axis], options.stride, options.padding};
    return Sweep::of(in.shape[axis], window);
  };
  const Sampling sampling{{sweep(1), sweep(2), in.shape[3]}};
  const Index taps = sampling.taps_per_window();
  const auto per_window = [&](Index channels) {
    Shape shape = sampling.windows.output(graph.batch());
    shape.back() = channels;
    return Type{in.dtype, shape};
  };
  require(graph.type(offsets) == per_window(3 * taps), graph, kName,
          "offsets of type " + to_string(per_window(3 * taps)), {offsets});
  const Type table{DType::u8, {graph.batch(), sampling.taps_per_sample(), sizeof(Tap)}};
  const Value columns = graph.add(std::make_shared<SampleColumns>(sampling), {x, offsets},
                                  {per_window(taps * in.shape[3]), table})[0];
  return convolve_columns(graph, columns, weight);
}

}  // namespace lockstep::graph
