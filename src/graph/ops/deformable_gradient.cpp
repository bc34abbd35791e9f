#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"

#include "graph/ops/deformable.hpp"

// The input's gradient is a gather. The taps are chained into a list for each cell, which is the
// square between four pixels; a pixel then walks the lists of the four cells around it. Sorting the
// lists by tap fixes the order of every sum, and all channels share that work.
namespace lockstep::graph {
namespace {

/// Ends a list. All its bytes are equal.
constexpr std::int32_t kNoTap = -1;

struct Lists {
  /// By cell, its first tap.
  std::int32_t* first;
  /// By tap, the next of its cell.
  std::int32_t* next;
};

/// Cells are named by their top left pixel, from (-1, -1).
LOCKSTEP_HD Index cell_at(const Plane& in, Index sample, int top, int left) {
  return (sample * (in.height + 1) + top + 1) * (in.width + 1) + left + 1;
}

LOCKSTEP_HD Index cell_of(const Sampling& sampling, Index row, const Tap& tap) {
  const Index sample = static_cast<unsigned>(row) / sampling.taps_per_sample();
  return cell_at(sampling.windows.in, sample, tap.top, tap.left);
}

/// In whatever order the threads come.
struct ChainTaps {
  Sampling sampling;
  const Tap* taps;
  Lists lists;

  LOCKSTEP_HD void operator()(Index row) const {
    if (taps[row].top == Tap::kOutside) return;
    std::int32_t* first = lists.first + cell_of(sampling, row, taps[row]);
#ifdef __CUDA_ARCH__
    lists.next[row] = atomicExch(first, static_cast<std::int32_t>(row));
#else
    lists.next[row] = __atomic_exchange_n(first, static_cast<std::int32_t>(row), __ATOMIC_RELAXED);
#endif
  }
};

/// Each tap finds its own successor.
struct SortChains {
  Sampling sampling;
  const Tap* taps;
  Lists chained;
  Lists sorted;

  LOCKSTEP_HD void operator()(Index row) const {
    if (taps[row].top == Tap::kOutside) return;
    const Index cell = cell_of(sampling, row, taps[row]);
    std::int32_t request = kNoTap;
    bool is_first = true;
    for (std::int32_t other = chained.first[cell]; other != kNoTap; other = chained.next[other]) {
      is_first = is_first && other >= row;
      if (other > row && (request == kNoTap || other < request)) request = other;
    }
    sorted.next[row] = request;
    if (is_first) sorted.first[cell] = static_cast<std::int32_t>(row);
  }
};

template <class T>
struct CollectFromTaps {
  Sampling sampling;
  const Tap* taps;
  Lists lists;
  const T* dcolumns;
  T* dx;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Plane& in = sampling.windows.in;
    const Index channels = sampling.windows.channels;
    const Pixel pixel = in.pixel(row);
    device::Pack<W> sum{};
    for (int corner = 0; corner < Tap::kCorners; ++corner) {
      const Index cell = cell_at(in, pixel.sample, pixel.y - corner / 2, pixel.x - corner % 2);
      for (std::int32_t tap = lists.first[cell]; tap != kNoTap; tap = lists.next[tap]) {
        const float weight = taps[tap].weight(corner);
        const auto gradient = device::load<W>(dcolumns + tap * channels + c);
        sum = device::generate<W>([&](int k) { return fmaf(weight, gradient[k], sum[k]); });
      }
    }
    device::store(dx + row * channels + c, sum);
  }
};

class DeformableInputGradient final : public Op {
 public:
  explicit DeformableInputGradient(const Sampling& sampling) : sampling_(sampling) {}

  std::string_view name() const override { return "deformable.input_gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dcolumns = lower[node.inputs[0]];
    const Operand table = lower[node.inputs[1]];
    const Operand dx = lower[node.outputs[0]];
    const Index count = table.rows();
    const Index cells = dx.shape[0] * (dx.shape[1] + 1) * (dx.shape[2] + 1);
    const Sampling sampling = sampling_;
    lower.launch(std::string(name()), dx.dtype, [=]<class T>(T, Binder& on) {
      const Tap* taps = on.read<Tap>(table);
      const T* gradients = on.read<T>(dcolumns);
      T* result = on.write<T>(dx);
      auto* heads =
          static_cast<std::int32_t*>(on.scratch(2 * (cells + count) * sizeof(std::int32_t)));
      if (on.tracing()) return;
      const Lists chained{heads, heads + 2 * cells};
      const Lists sorted{heads + cells, heads + 2 * cells + count};
      device::fill_bytes(on.queue(), heads, static_cast<std::byte>(kNoTap),
                         2 * cells * sizeof(std::int32_t));
      device::for_each(on.queue(), count, ChainTaps{sampling, taps, chained});
      device::for_each(on.queue(), count, SortChains{sampling, taps, chained, sorted});
      device::map(on.queue(), dx.rows(), dx.columns(),
                  CollectFromTaps<T>{sampling, taps, sorted, gradients, result});
    });
  }

 private:
  Sampling sampling_;
};

template <class T>
struct ToOffsets {
  Sampling sampling;
  const Tap* taps;
  const T* dcolumns;
  const T* x;
  T* doffsets;

  /// For each corner, the sum over channels of its value times the column's gradient.
  template <int W>
  LOCKSTEP_HD device::Pack<Tap::kCorners> products(Index row, const Tap& tap) const {
    const Index channels = sampling.windows.channels;
    device::Array<device::Pack<W>, Tap::kCorners> sums{};
    for (Index c = 0; c < channels; c += W) {
      const auto gradient = device::load<W>(dcolumns + row * channels + c);
      LOCKSTEP_UNROLL
      for (int corner = 0; corner < Tap::kCorners; ++corner) {
        const auto value = sampling.corner_of<W>(x, row, tap, corner, c);
        sums[corner] = device::generate<W>(
            [&](int k) { return fmaf(gradient[k], value[k], sums[corner][k]); });
      }
    }
    device::Pack<Tap::kCorners> totals{};
    LOCKSTEP_UNROLL
    for (int i = 0; i < Tap::kCorners * W; ++i) totals[i / W] += sums[i / W][i % W];
    return totals;
  }

  LOCKSTEP_HD void operator()(Index row) const {
    const Tap tap = taps[row];
    const auto p = sampling.windows.channels % device::kWide == 0
                       ? products<device::kWide>(row, tap)
                       : products<1>(row, tap);
    const float upper = fmaf(tap.right, p[1] - p[0], p[0]);
    const float lower = fmaf(tap.right, p[3] - p[2], p[2]);
    const float across = fmaf(tap.down, p[3] - p[2], (1 - tap.down) * (p[1] - p[0]));
    const float dmask = fmaf(tap.down, lower - upper, upper);
    const Sampling::Channels at = sampling.channels_of(row);
    doffsets[at.move] = from_float<T>(tap.mask * (lower - upper));
    doffsets[at.move + 1] = from_float<T>(tap.mask * across);
    doffsets[at.logit] = from_float<T>(tap.mask * (1 - tap.mask) * dmask);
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

}  // namespace

void derive_sampling(Backward& backward, const Sampling& sampling) {
  Graph& graph = backward.graph;
  const Value x = backward.node.inputs[0];
  const Value taps = backward.node.outputs[1];
  backward.of_input = {
      emit(graph, DeformableInputGradient(sampling), {backward.gradient, taps}, graph.type(x)),
      emit(graph, OffsetGradient(sampling), {backward.gradient, taps, x},
           graph.type(backward.node.inputs[1]))};
}

}  // namespace lockstep::graph
