#include "graph/ops/taps.hpp"

#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/op.hpp"

// The image's gradient is a gather. The taps are chained into a list for each cell, which is the
// square between four pixels; a pixel then walks the lists of the four cells around it. Lists in
// the order of the taps fix the order of every sum, and a head's channels share that work.
namespace lockstep::graph {
namespace {

template <class T>
struct Interpolate {
  Gathering gathering;
  const T* x;
  const Tap* taps;
  T* result;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Index first = row * gathering.points;
    const T* image = x + gathering.origin_of(first) + c;
    device::Pack<W> sum{};
    for (Index index = first; index < first + gathering.points; ++index) {
      const Tap tap = taps[index];
      LOCKSTEP_UNROLL
      for (int corner = 0; corner < Tap::kCorners; ++corner) {
        const auto value = gathering.corner_of<W>(image, tap, corner);
        const float weight = tap.weight(corner);
        sum = device::generate<W>([&](int k) { return fmaf(weight, value[k], sum[k]); });
      }
    }
    device::store(result + row * gathering.channels + c, sum);
  }
};

/// Ends a list. All its bytes are equal.
constexpr std::int32_t kNoTap = -1;

struct Lists {
  /// By cell, its first tap.
  std::int32_t* first;
  /// By tap, the next of its cell.
  std::int32_t* next;
};

/// Cells are named by their top left pixel, from (-1, -1).
LOCKSTEP_HD Index cell_at(const Gathering& gathering, Index head, const Pixel& corner) {
  const Index plane = corner.sample * gathering.heads + head;
  return (plane * (gathering.in.height + 1) + corner.y + 1) * (gathering.in.width + 1) + corner.x +
         1;
}

LOCKSTEP_HD Index cell_of(const Gathering& gathering, Index index, const Tap& tap) {
  return cell_at(gathering, gathering.head_of(index),
                 {gathering.sample_of(index), tap.top, tap.left});
}

/// Puts a tap at the front of its list.
struct ChainTaps {
  Gathering gathering;
  const Tap* taps;
  Lists lists;

  LOCKSTEP_HD void operator()(Index index) const {
    if (taps[index].top == Tap::kOutside) return;
    std::int32_t* first = lists.first + cell_of(gathering, index, taps[index]);
#ifdef __CUDA_ARCH__
    lists.next[index] = atomicExch(first, static_cast<std::int32_t>(index));
#else
    lists.next[index] = *first;
    *first = static_cast<std::int32_t>(index);
#endif
  }
};

/// Each tap finds its own successor.
struct SortChains {
  Gathering gathering;
  const Tap* taps;
  Lists chained;
  Lists sorted;

  LOCKSTEP_HD void operator()(Index index) const {
    if (taps[index].top == Tap::kOutside) return;
    const Index cell = cell_of(gathering, index, taps[index]);
    std::int32_t successor = kNoTap;
    bool is_first = true;
    for (std::int32_t other = chained.first[cell]; other != kNoTap; other = chained.next[other]) {
      is_first = is_first && other >= index;
      if (other > index && (successor == kNoTap || other < successor)) successor = other;
    }
    sorted.next[index] = successor;
    if (is_first) sorted.first[cell] = static_cast<std::int32_t>(index);
  }
};

/// `space` has room for two sets of lists.
Lists sorted_lists(const device::Queue& queue, const Gathering& gathering, const Tap* taps,
                   Index count, Index cells, std::int32_t* space) {
  const Lists chained{space, space + 2 * cells};
  const Lists sorted{space + cells, space + 2 * cells + count};
  device::fill_bytes(queue, space, static_cast<std::byte>(kNoTap), 2 * cells * sizeof(*space));
  if (queue.kind == device::Queue::Kind::cuda) {
    device::for_each(queue, count, ChainTaps{gathering, taps, chained});
    device::for_each(queue, count, SortChains{gathering, taps, chained, sorted});
    return sorted;
  }
  // One thread that goes backwards through a sample leaves its lists in order.
  const ChainTaps chain{gathering, taps, sorted};
  const Index each = gathering.taps_per_sample;
#pragma omp parallel for num_threads(queue.threads) if (count > device::kParallelWork)
  for (Index first = 0; first < count; first += each) {
    for (Index index = first + each - 1; index >= first; --index) chain(index);
  }
  return sorted;
}

template <class T>
struct CollectFromTaps {
  Gathering gathering;
  const Tap* taps;
  Lists lists;
  const T* dresult;
  T* dx;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Pixel pixel = gathering.in.pixel(static_cast<unsigned>(row) / gathering.heads);
    const Index head = static_cast<unsigned>(row) % gathering.heads;
    device::Pack<W> sum{};
    for (int corner = 0; corner < Tap::kCorners; ++corner) {
      const Index cell =
          cell_at(gathering, head, {pixel.sample, pixel.y - corner / 2, pixel.x - corner % 2});
      for (std::int32_t tap = lists.first[cell]; tap != kNoTap; tap = lists.next[tap]) {
        const float weight = taps[tap].weight(corner);
        const auto gradient =
            device::load<W>(dresult + gathering.result_of(tap) * gathering.channels + c);
        sum = device::generate<W>([&](int k) { return fmaf(weight, gradient[k], sum[k]); });
      }
    }
    device::store(dx + row * gathering.channels + c, sum);
  }
};

class DeformableInputGradient final : public Op {
 public:
  explicit DeformableInputGradient(const Gathering& gathering) : gathering_(gathering) {}

  std::string_view name() const override { return "deformable.input_gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dresult = lower[node.inputs[0]];
    const Operand table = lower[node.inputs[1]];
    const Operand dx = lower[node.outputs[0]];
    const Gathering gathering = gathering_;
    const Index count = table.rows();
    const Index cells = dx.shape[0] * gathering.heads * (dx.shape[1] + 1) * (dx.shape[2] + 1);
    lower.launch(std::string(name()), dx.dtype, [=]<class T>(T, Binder& on) {
      const Tap* taps = on.read<Tap>(table);
      const T* gradients = on.read<T>(dresult);
      T* result = on.write<T>(dx);
      auto* space =
          static_cast<std::int32_t*>(on.scratch(2 * (cells + count) * sizeof(std::int32_t)));
      if (on.tracing()) return;
      const Lists lists = sorted_lists(on.queue(), gathering, taps, count, cells, space);
      device::map(on.queue(), dx.rows() * gathering.heads, gathering.channels,
                  CollectFromTaps<T>{gathering, taps, lists, gradients, result});
    });
  }

 private:
  Gathering gathering_;
};

}  // namespace

void read_taps(Binder& on, const Gathering& gathering, const Operand& x, const Operand& taps,
               const Operand& result) {
  device::with_activation_type(x.dtype, [&]<class T>(T) {
    device::map(on.queue(), taps.rows() / gathering.points, gathering.channels,
                Interpolate<T>{gathering, on.read<T>(x), on.write<Tap>(taps), on.write<T>(result)});
  });
}

Value gradient_through_taps(Graph& graph, const Gathering& gathering, Value x, Value taps,
                            Value dresult) {
  return emit(graph, DeformableInputGradient(gathering), {dresult, taps}, graph.type(x));
}

}  // namespace lockstep::graph
