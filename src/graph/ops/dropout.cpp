#include "graph/ops/dropout.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "lockstep/base/philox.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/reduce_rows.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "graph/ops/windows.hpp"

// Dropout and DropBlock make a mask of bytes from the step alone, and then apply it, forward and
// backward.
namespace lockstep::graph {
namespace {

/// One call of Philox gives eight elements 16 bits each.
constexpr int kDrawsPerCall = 8;
constexpr double kDrawValues = 1 << 16;
static_assert(device::kWide == kDrawsPerCall);

/// Which elements are hit, each with the same probability.
struct Chance {
  std::uint64_t key;
  std::uint32_t threshold;

  static Chance of(double probability, std::uint64_t seed, std::string_view purpose) {
    return {Random(seed, 0, 0, purpose).bits(),
            static_cast<std::uint32_t>(std::lround(std::min(probability, 1.0) * kDrawValues))};
  }
};

/// 0 for the elements that are hit, and 1 for the others.
struct DrawMask {
  Chance chance;
  const std::int32_t* step;
  Index first_sample;
  Index elements;
  std::uint8_t* mask;

  template <int W>
  LOCKSTEP_HD void at(Index sample, Index element) const {
    const auto bits = philox<std::uint32_t>(
        {static_cast<std::uint32_t>(element / kDrawsPerCall), static_cast<std::uint32_t>(*step),
         static_cast<std::uint32_t>(first_sample + sample), 0},
        {static_cast<std::uint32_t>(chance.key), static_cast<std::uint32_t>(chance.key >> 32U)});
    const auto first = static_cast<unsigned>(W == 1 ? element % kDrawsPerCall : 0);
    device::store(mask + sample * elements + element, device::generate<W>([&](int k) {
                    const unsigned slot = first + k;
                    const unsigned draw = (bits[slot / 2] >> (slot % 2 * 16)) & 0xffffU;
                    return draw < chance.threshold ? 0.0F : 1.0F;
                  }));
  }
};

class RandomMask final : public Op {
 public:
  explicit RandomMask(const Chance& chance) : chance_(chance) {}

  std::string_view name() const override { return "random_mask"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand step = lower[node.inputs[0]];
    const Operand mask = lower[node.outputs[0]];
    const Range samples = lower.lanes().local_samples();
    const Index elements = mask.size() / samples.size();
    lower.launch("random_mask", [=, chance = chance_](Binder& on) {
      device::map(on.queue(), samples.size(), elements,
                  DrawMask{chance, on.read<std::int32_t>(step), samples.begin, elements,
                           on.write<std::uint8_t>(mask)});
    });
  }

 private:
  Chance chance_;
};

/// Spreads each zero of a mask over a square.
struct WidenHoles {
  Pooling squares;
  const std::uint8_t* seeds;
  std::uint8_t* mask;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Pixel centre = squares.out.pixel(row);
    const Span rows = squares.down.pixels_of(centre.y);
    const Span columns = squares.across.pixels_of(centre.x);
    auto kept = device::generate<W>([](int) { return 1.0F; });
    for (int y = rows.begin; y < rows.end; ++y) {
      for (int x = columns.begin; x < columns.end; ++x) {
        const auto seed =
            device::load<W>(seeds + squares.in.row(centre.sample, y, x) * squares.channels + c);
        kept = device::generate<W>([&](int k) { return kept[k] * seed[k]; });
      }
    }
    device::store(mask + row * squares.channels + c, kept);
  }
};

/// The first half of a reduce_rows functor that adds each row of a matrix of integers.
template <class T>
struct IntegerRows {
  using Total = Index;
  const T* values;
  Index columns;

  LOCKSTEP_HD static Index nothing() { return 0; }
  LOCKSTEP_HD static Index merge(Index a, Index b) { return a + b; }
  LOCKSTEP_HD Index term(Index row, Index column) const { return values[row * columns + column]; }
};

template <class T>
struct CountRows : IntegerRows<T> {
  Index* counts;

  LOCKSTEP_HD void finish(Index row, Index count) const { counts[row] = count; }
};

template <class T>
void count_rows(Lowering& lower, const Operand& values, const Operand& counts) {
  const Index columns = values.size() / counts.size();
  lower.launch("drop_block.count", [=](Binder& on) {
    device::reduce_rows(on.queue(), counts.size(), columns,
                        CountRows<T>{{on.read<T>(values), columns}, on.write<Index>(counts)});
  });
}

/// From a mask of seeds, the mask of blocks and the number of elements that each sample keeps.
class BlockMask final : public Op {
 public:
  explicit BlockMask(const Pooling& squares) : squares_(squares) {}

  std::string_view name() const override { return "drop_block.mask"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand seeds = lower[node.inputs[0]];
    const Operand mask = lower[node.outputs[0]];
    lower.launch("drop_block.mask", [=, squares = squares_](Binder& on) {
      device::map(on.queue(), mask.rows(), mask.columns(),
                  WidenHoles{squares, on.read<std::uint8_t>(seeds), on.write<std::uint8_t>(mask)});
    });
    const Operand by_line = lower.temporary(DType::i64, {mask.shape[0], mask.shape[1]});
    count_rows<std::uint8_t>(lower, mask, by_line);
    count_rows<Index>(lower, by_line, lower[node.outputs[1]]);
  }

 private:
  Pooling squares_;
};

struct AllOverKept : IntegerRows<Index> {
  double all;
  float* factor;

  LOCKSTEP_HD void finish(Index /*row*/, Index kept) const {
    *factor = kept > 0 ? static_cast<float>(all / static_cast<double>(kept)) : 0.0F;
  }
};

class BlockFactor final : public Op {
 public:
  explicit BlockFactor(Index elements) : elements_(static_cast<double>(elements)) {}

  std::string_view name() const override { return "drop_block.factor"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand kept = lower[node.inputs[0]];
    const Operand factor = lower[node.outputs[0]];
    lower.launch("drop_block.factor", [=, all = elements_](Binder& on) {
      device::reduce_rows(
          on.queue(), 1, kept.size(),
          AllOverKept{{on.read<Index>(kept), kept.size()}, all, on.write<float>(factor)});
    });
  }

 private:
  double elements_;
};

template <class T>
struct Masked {
  const T* x;
  const std::uint8_t* mask;
  const float* factor;
  T* y;

  template <int W>
  LOCKSTEP_HD void at(Index /*row*/, Index i) const {
    const auto value = device::load<W>(x + i);
    const auto kept = device::load<W>(mask + i);
    const float gain = *factor;
    device::store(y + i, device::generate<W>([&](int k) { return value[k] * kept[k] * gain; }));
  }
};

/// Inputs: x, the mask, and a scalar factor.
struct ApplyMask final : Op {
  std::string_view name() const override { return "apply_mask"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand mask = lower[node.inputs[1]];
    const Operand factor = lower[node.inputs[2]];
    const Operand y = lower[node.outputs[0]];
    lower.launch("apply_mask", x.dtype, [=]<class T>(T, Binder& on) {
      device::map(on.queue(), 1, x.size(),
                  Masked<T>{on.read<T>(x), on.read<std::uint8_t>(mask), on.read<float>(factor),
                            on.write<T>(y)});
    });
  }

  void derive(Backward& backward) const override {
    const std::vector<Value>& in = backward.node.inputs;
    backward.of_input[0] = emit(backward.graph, ApplyMask{}, {backward.gradient, in[1], in[2]},
                                backward.graph.type(in[0]));
  }
};

}  // namespace

Value random_mask(Graph& graph, const Shape& shape, double probability, std::uint64_t seed,
                  std::string_view purpose) {
  return emit(graph, RandomMask(Chance::of(probability, seed, purpose)), {graph.step()},
              {DType::u8, shape});
}

Value dropout(Graph& graph, Value x, float probability, std::uint64_t seed,
              std::string_view purpose) {
  const Type type = graph.type(x);
  require(type.placement == Placement::sample && probability >= 0 && probability < 1, graph,
          "dropout", "samples and a probability from 0 to below 1", {x});
  if (!graph.training() || probability == 0) return x;
  const Value mask = random_mask(graph, type.shape, probability, seed, purpose);
  const float factor = 1 / (1 - probability);
  return emit(graph, ApplyMask{}, {x, mask, graph.constant(Tensor::from_floats({}, {&factor, 1}))},
              type);
}

Value drop_block(Graph& graph, Value x, const DropBlockOptions& options, std::uint64_t seed,
                 std::string_view purpose) {
  const Type type = require_images(graph, "drop_block", x);
  require(options.size % 2 == 1 && options.keep > 0 && options.keep <= 1, graph, "drop_block",
          "an odd size and a share to keep from above 0 to 1", {x});
  if (!graph.training() || options.keep == 1) return x;
  const Shape& shape = type.shape;
  double probability = 1.0 - options.keep;
  for (const Index side : {shape[1], shape[2]}) {
    // A block that is larger than the image covers only the image.
    const Index size = std::min(options.size, side);
    probability *= static_cast<double>(side) / static_cast<double>(size * (side - size + 1));
  }
  const PoolWindow window{.size = options.size, .stride = 1, .padding = options.size / 2};
  const Pooling squares(Sweep::of(shape[1], window), Sweep::of(shape[2], window), shape[3]);
  const auto blocks = graph.add(std::make_shared<BlockMask>(squares),
                                {random_mask(graph, shape, probability, seed, purpose)},
                                {{DType::u8, shape}, {DType::i64, {graph.batch()}}});
  const Value factor = emit(graph, BlockFactor(element_count(shape)), {gather(graph, blocks[1])},
                            {DType::f32, {}, Placement::replicated});
  return emit(graph, ApplyMask{}, {x, blocks[0], factor}, type);
}

}  // namespace lockstep::graph
