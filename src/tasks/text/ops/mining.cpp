// Radix selection. Each pass counts the next byte of the keys that are still in question, on all
// ranks, and so learns one more byte of the key at which the cut lies.

#include "tasks/text/ops/mining.hpp"

#include "lockstep/device/kernels/reduce_rows.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

#include "tasks/text/marks.hpp"

namespace lockstep::tasks::text {
namespace {

using graph::Binder;
using graph::Operand;

constexpr unsigned kDigitBits = 8;
constexpr int kDigits = 1U << kDigitBits;
/// The last bin counts the pixels of text.
constexpr int kBins = kDigits + 1;
constexpr Index kPixelsPerBlock = 8192;
constexpr Index kCutBytes = sizeof(Cut);

/// A 16-bit logit leaves the last bytes of its key without a say.
unsigned passes_for(DType dtype) {
  if (dtype == DType::f32) return 4;
  return dtype == DType::bf16 ? 2 : 3;
}

LOCKSTEP_HD void increment(unsigned& count) {
#ifdef __CUDA_ARCH__
  atomicAdd(&count, 1U);
#else
  ++count;
#endif
}

template <class T>
struct CountInBlocks {
  static constexpr int kThreads = kDigits;
  static constexpr int kPhases = 3;
  using Shared = device::Array<unsigned, kBins>;

  const T* logits;
  const std::uint8_t* marks;
  Index pixels;
  /// Null in the first pass.
  const Cut* cut;
  unsigned shift;
  Index blocks;
  /// [bin, block].
  std::int32_t* counts;

  LOCKSTEP_HD void operator()(int phase, unsigned block, int thread, Shared& shared) const {
    if (phase == 1) return count(block, thread, shared);
    for (int bin = thread; bin < kBins; bin += kThreads) {
      if (phase == 0) {
        shared[bin] = 0;
      } else {
        counts[bin * blocks + block] = static_cast<std::int32_t>(shared[bin]);
      }
    }
  }

  LOCKSTEP_HD void count(unsigned block, int thread, Shared& shared) const {
    const std::uint32_t prefix = cut == nullptr ? 0 : cut->prefix;
    const Index limit = (block + 1) * kPixelsPerBlock;
    const Index end = limit < pixels ? limit : pixels;
    for (Index i = block * kPixelsPerBlock + thread; i < end; i += kThreads) {
      if ((marks[i] & kCaredFor) == 0) continue;
      const std::uint32_t key = key_of(to_float(logits[i])) >> shift;
      if ((marks[i] & kText) != 0) {
        increment(shared[kDigits]);
      } else if (key >> kDigitBits == prefix) {
        increment(shared[key % kDigits]);
      }
    }
  }
};

struct AddBlocks {
  using Total = std::int64_t;
  const std::int32_t* counts;
  Index blocks;
  std::int64_t* histogram;

  LOCKSTEP_HD static Total nothing() { return 0; }
  LOCKSTEP_HD static Total merge(Total a, Total b) { return a + b; }
  LOCKSTEP_HD Total term(Index bin, Index block) const { return counts[bin * blocks + block]; }
  LOCKSTEP_HD void finish(Index bin, Total total) const { histogram[bin] = total; }
};

struct Narrow {
  static constexpr int kThreads = kDigits;
  static constexpr int kPhases = 2;
  using Shared = device::Array<std::int64_t, kBins>;

  /// [rank, bin].
  const std::int64_t* histograms;
  int ranks;
  double ratio;
  const Cut* before;
  unsigned shift;
  Cut* after;

  LOCKSTEP_HD void operator()(int phase, unsigned /*block*/, int thread, Shared& shared) const {
    if (phase == 1) {
      if (thread == 0) choose_digit(shared);
      return;
    }
    for (int bin = thread; bin < kBins; bin += kThreads) {
      shared[bin] = 0;
      for (int rank = 0; rank < ranks; ++rank) shared[bin] += histograms[rank * kBins + bin];
    }
  }

  LOCKSTEP_HD std::int64_t quota(const Shared& counts) const {
    std::int64_t background = 0;
    for (int digit = 0; digit < kDigits; ++digit) background += counts[digit];
    const auto allowed = static_cast<std::int64_t>(ratio * static_cast<double>(counts[kDigits]));
    return allowed < background ? allowed : background;
  }

  LOCKSTEP_HD void choose_digit(const Shared& counts) const {
    std::int64_t wanted = before == nullptr ? quota(counts) : before->wanted;
    unsigned digit = kDigits - 1;
    for (; digit > 0 && counts[digit] < wanted; --digit) wanted -= counts[digit];
    const auto tied = static_cast<double>(counts[digit]);
    *after = {(before == nullptr ? 0 : before->prefix << kDigitBits) + digit, shift, wanted,
              tied == 0 ? 0.0F : static_cast<float>(static_cast<double>(wanted) / tied)};
  }
};

/// Every rank's histogram, [rank, bin], of the byte at `shift`.
Operand count_digits(graph::Lowering& lower, const Operand& logits, const Operand& marks,
                     const Operand& cut, unsigned shift) {
  const comm::Lanes& lanes = lower.lanes();
  const Index blocks = ceil_div(logits.size(), kPixelsPerBlock);
  const Operand counts = lower.temporary(DType::i32, {kBins, blocks});
  const Operand all = lower.temporary(DType::i64, {lanes.ranks(), kBins});
  const Operand own = all.slice({lanes.rank(), lanes.rank() + 1});
  lower.launch("mine.count", logits.dtype, [=]<class T>(T, Binder& on) {
    const CountInBlocks<T> kernel{on.read<T>(logits),
                                  on.read<std::uint8_t>(marks),
                                  logits.size(),
                                  on.read<Cut>(cut),
                                  shift,
                                  blocks,
                                  on.write<std::int32_t>(counts)};
    if (!on.tracing()) device::run_blocks(on.queue(), blocks, kernel);
  });
  lower.launch("mine.add_blocks", [=](Binder& on) {
    device::reduce_rows(
        on.queue(), kBins, blocks,
        AddBlocks{on.read<std::int32_t>(counts), blocks, on.write<std::int64_t>(own)});
  });
  if (lanes.ranks() > 1) lower.all_gather(comm::Channel::statistics, own, all);
  return all;
}

class Mine final : public graph::Op {
 public:
  explicit Mine(double ratio) : ratio_(ratio) {}

  std::string_view name() const override { return "mine"; }
  bool stops_gradient() const override { return true; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand logits = lower[node.inputs[0]];
    const unsigned passes = passes_for(logits.dtype);
    const int ranks = lower.lanes().ranks();
    const double ratio = ratio_;
    Operand before;
    for (unsigned pass = 1; pass <= passes; ++pass) {
      const unsigned shift = 32 - pass * kDigitBits;
      const Operand histograms = count_digits(lower, logits, lower[node.inputs[1]], before, shift);
      const Operand after =
          pass == passes ? lower[node.outputs[0]] : lower.temporary(DType::u8, {kCutBytes});
      lower.launch("mine.narrow", [=](Binder& on) {
        const Narrow kernel{on.read<std::int64_t>(histograms),
                            ranks,
                            ratio,
                            on.read<Cut>(before),
                            shift,
                            on.write<Cut>(after)};
        if (!on.tracing()) device::run_blocks(on.queue(), 1, kernel);
      });
      before = after;
    }
  }

 private:
  double ratio_;
};

}  // namespace

graph::Value mine(graph::Graph& graph, graph::Value logits, graph::Value marks, double ratio) {
  const graph::Type type = graph.type(logits);
  require(type.placement == graph::Placement::sample &&
              graph.type(marks) == graph::Type{DType::u8, type.shape},
          graph, "mine", "logits per sample, and a byte for each", {logits, marks});
  return emit(graph, Mine(ratio), {logits, marks},
              {DType::u8, {kCutBytes}, graph::Placement::replicated});
}

}  // namespace lockstep::tasks::text
