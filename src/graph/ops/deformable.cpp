#include <algorithm>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/math.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "graph/onnx/forms.hpp"
#include "graph/ops/convolution.hpp"
#include "graph/ops/taps.hpp"

// A deformable convolution samples its input into columns, which a 1x1 convolution multiplies.
namespace lockstep::graph {
namespace {

/// Taps are numbered by sample, window and place in the kernel, which makes them the rows of the
/// columns as a matrix with the input's channels across.
struct Sampling {
  Pooling windows;

  LOCKSTEP_HD unsigned taps_per_window() const { return windows.down.size * windows.across.size; }
  LOCKSTEP_HD Gathering gathering() const {
    return {windows.in, windows.channels,
            taps_per_window() * windows.out.height * windows.out.width};
  }

  /// Among the offsets' channels, the place of tap `row`'s move down and that of its mask logit.
  struct Channels {
    Index move;
    Index logit;
  };
  LOCKSTEP_HD Channels channels_of(Index row) const {
    const Index taps = taps_per_window();
    const Index place = static_cast<unsigned>(row) % taps_per_window();
    const Index first = 3 * (row - place);
    return {first + 2 * place, first + 2 * taps + place};
  }
};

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
    taps[row] = sampling.gathering().tap_at(static_cast<float>(i) + to_float(offsets[at.move]),
                                            static_cast<float>(j) + to_float(offsets[at.move + 1]),
                                            device::sigmoid(to_float(offsets[at.logit])));
  }
};

template <class T>
struct ToOffsets {
  Sampling sampling;
  const Tap* taps;
  const T* dcolumns;
  const T* x;
  T* doffsets;

  LOCKSTEP_HD void operator()(Index row) const {
    const Tap tap = taps[row];
    const TapSlopes slopes = sampling.gathering().slopes(x, dcolumns, row, tap);
    const Sampling::Channels at = sampling.channels_of(row);
    doffsets[at.move] = from_float<T>(slopes.down);
    doffsets[at.move + 1] = from_float<T>(slopes.right);
    doffsets[at.logit] = from_float<T>(tap.mask * (1 - tap.mask) * slopes.mask);
  }
};

class OffsetGradient final : public Op {
 public:
  explicit OffsetGradient(const Sampling& sampling) : sampling_(sampling) {}

  std::string_view name() const override { return "deformable.offset_gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dcolumns = lower[node.inputs[0]];
    const Operand taps = lower[node.inputs[1]];
    const Operand x = lower[node.inputs[2]];
    const Operand doffsets = lower[node.outputs[0]];
    const Sampling sampling = sampling_;
    lower.launch(std::string(name()), x.dtype, [=]<class T>(T, Binder& on) {
      device::for_each(on.queue(), taps.rows(),
                       ToOffsets<T>{sampling, on.read<Tap>(taps), on.read<T>(dcolumns),
                                    on.read<T>(x), on.write<T>(doffsets)});
    });
  }

 private:
  Sampling sampling_;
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
      read_taps(on, sampling.gathering(), x, taps, columns);
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    deformable_columns_to_onnx(onnx, node, sampling_.windows);
  }

  void derive(Backward& backward) const override {
    Graph& graph = backward.graph;
    const Value x = backward.node.inputs[0];
    const Value taps = backward.node.outputs[1];
    backward.of_input = {
        gradient_through_taps(graph, sampling_.gathering(), x, taps, backward.gradient),
        emit(graph, OffsetGradient(sampling_), {backward.gradient, taps, x},
             graph.type(backward.node.inputs[1]))};
  }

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
  const Type table = sampling.gathering().table(graph.batch());
  const Value columns = graph.add(std::make_shared<SampleColumns>(sampling), {x, offsets},
                                  {per_window(taps * in.shape[3]), table})[0];
  return convolve_columns(graph, columns, weight);
}

}  // namespace lockstep::graph
