#include "nn/ops/power_sgd.hpp"

#include <cstdint>
#include <utility>

#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/rank_sum.hpp"

#include "nn/ops/loss_scale.hpp"
#include "nn/ops/orthonormal.hpp"

// For each matrix, with M a rank's gradient plus what it has left unsent, and Q from the last step:
//
//     P = orthonormal(Σ M Qᵀ)    own Q = Pᵀ M    Q = Σ own Q    sum = P Q    unsent = M − P own Q
//
// The sums are over ranks, and each is one message for all matrices. The first, in fp32, also takes
// the parameters that go whole. The second, by far the longer, is in bf16; own Q is rounded before
// `unsent` is formed, so what the rounding loses is sent later too.
namespace lockstep::nn {
namespace {

using device::ConvPass;
using device::generate;
using device::load;
using device::store;
using graph::Binder;
using graph::kVariableBlock;
using graph::Operand;

struct Matrix {
  /// In the parameters' layout.
  Range span;
  Index rows = 0;
  Index columns = 0;
  /// [rows, rank] in the first message, and [rank, columns] in the second.
  Range p;
  Range q;
};

struct Layout {
  Index rank = 0;
  std::vector<Matrix> matrices;
  /// The blocks of the parameters that go whole. They open the first message.
  std::vector<std::int32_t> whole_blocks;
  Index first_size = 0;
  Index second_size = 0;
};

/// Whether the factors are at most half the bytes of the matrix.
bool is_worth_compressing(const Matrix& matrix, Index rank) {
  return rank * (2 * matrix.rows + matrix.columns) <= matrix.span.size();
}

Range append(Index& end, Index size) {
  const Range range{end, end + size};
  end = round_up(range.end, kVariableBlock);
  return range;
}

Layout layout_of(const graph::Variables& variables, Index rank) {
  Layout layout{.rank = rank};
  for (const graph::Variable& variable : variables.all()) {
    if (!variable.is_parameter()) continue;
    const Range span = variable.span();
    const Index rows = variable.shape.empty() ? 1 : variable.shape[0];
    const Matrix matrix{span, rows, span.size() / rows};
    if (is_worth_compressing(matrix, rank)) {
      layout.matrices.push_back(matrix);
      continue;
    }
    for (Index i = span.begin; i < span.end; i += kVariableBlock) {
      layout.whole_blocks.push_back(static_cast<std::int32_t>(i / kVariableBlock));
    }
  }
  layout.first_size = std::ssize(layout.whole_blocks) * kVariableBlock;
  for (Matrix& matrix : layout.matrices) {
    matrix.p = append(layout.first_size, matrix.rows * rank);
    matrix.q = append(layout.second_size, rank * matrix.columns);
  }
  return layout;
}

struct PackWhole {
  const std::int32_t* blocks;
  const float* gradients;
  const float* loss_scale;
  float* message;

  template <int W>
  LOCKSTEP_HD void at(Index block, Index i) const {
    const float factor = 1 / *loss_scale;
    const auto scaled = load<W>(gradients + blocks[block] * kVariableBlock + i);
    store(message + block * kVariableBlock + i,
          generate<W>([&](int k) { return scaled[k] * factor; }));
  }
};

struct UnpackWhole {
  const std::int32_t* blocks;
  const float* message;
  float* gradients;

  template <int W>
  LOCKSTEP_HD void at(Index block, Index i) const {
    store(gradients + blocks[block] * kVariableBlock + i,
          load<W>(message + block * kVariableBlock + i));
  }
};

struct AddUnsent {
  const float* unsent;
  const float* loss_scale;
  float* gradients;

  template <int W>
  LOCKSTEP_HD void at(Index /*row*/, Index i) const {
    const float factor = 1 / *loss_scale;
    const auto scaled = load<W>(gradients + i);
    const auto earlier = load<W>(unsent + i);
    store(gradients + i, generate<W>([&](int k) { return scaled[k] * factor + earlier[k]; }));
  }
};

struct RoundForSending {
  float* own;
  float* message;

  template <int W>
  LOCKSTEP_HD void at(Index /*row*/, Index i) const {
    const auto rounded = device::rounded<BFloat16>(load<W>(own + i));
    store(own + i, rounded);
    store(message + i, rounded);
  }
};

struct KeepUnsent {
  const float* overflow;
  const float* wanted;
  const float* sent;
  float* unsent;

  template <int W>
  LOCKSTEP_HD void at(Index /*row*/, Index i) const {
    if (*overflow != 0) return;
    const auto all = load<W>(wanted + i);
    const auto part = load<W>(sent + i);
    store(unsent + i, generate<W>([&](int k) { return all[k] - part[k]; }));
  }
};

/// ±1, with no pattern that a gradient would share.
LOCKSTEP_HD float scattered_sign(Index i) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15U;
  std::uint64_t bits = static_cast<std::uint64_t>(i + 1) * kGoldenRatio;
  bits = (bits ^ (bits >> 32U)) * kGoldenRatio;
  return (bits >> 63U) == 0 ? 1.0F : -1.0F;
}

/// A dropped column of P gives a row of zeros in Q, which would stay so for ever. It starts afresh.
struct KeepWarmStart {
  const float* overflow;
  const float* kept;
  const float* q;
  Index columns;
  float* start;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index column) const {
    if (*overflow != 0) return;
    const Index i = row * columns + column;
    if (kept[row] != 0) return store(start + i, load<W>(q + i));
    store(start + i, generate<W>([&](int k) { return scattered_sign(i + k); }));
  }
};

/// Emits the launches of one step. Its operands are copied into them, one by one.
struct Step {
  graph::Lowering& lower;
  const Layout& layout;
  Operand gradients;
  Operand unsent;
  Operand loss_scale;
  Operand warm_start;
  Operand overflow;

  void emit() const {
    const Index granule = graph::rank_sum_granule(lower.lanes());
    const Index first_size = round_up(layout.first_size, granule);
    const Index size = first_size + round_up(layout.second_size, granule);
    const Operand messages = zeros(size);
    const Operand first = messages.elements({0, first_size});
    const Operand second = messages.elements({first_size, size});
    const Operand blocks =
        layout.whole_blocks.empty() ? Operand{} : lower.table(layout.whole_blocks);

    form_first(blocks, first);
    graph::sum_over_ranks(lower, first, DType::f32);
    unpack_whole(blocks, first);
    if (layout.matrices.empty()) return flag_overflow(lower, first, overflow);

    std::vector<TallMatrix> all_p;
    all_p.reserve(layout.matrices.size());
    for (const Matrix& matrix : layout.matrices) all_p.push_back({matrix.p.begin, matrix.rows});
    const Operand kept = orthonormalize(lower, first, all_p, layout.rank);
    const Operand own = form_second(first, second);
    graph::sum_over_ranks(lower, second, DType::bf16);
    // An infinity or NaN in any rank's gradient has spread to the sums.
    flag_overflow(lower, messages, overflow);

    for (Index i = 0; i < std::ssize(layout.matrices); ++i) {
      const Matrix& matrix = layout.matrices[i];
      const Operand p = first.elements(matrix.p);
      const Operand q = second.elements(matrix.q);
      keep_unsent(matrix, p, own.elements(matrix.q));
      multiply(ConvPass::data_gradient, matrix, p, q, gradients.elements(matrix.span));
      keep_warm_start(matrix, kept.slice({i, i + 1}), q);
    }
  }

  Operand zeros(Index size) const {
    const Operand data = lower.temporary(DType::f32, {size});
    lower.launch("powersgd.clear", [=](Binder& on) {
      device::fill_bytes(on.queue(), on.write(data), {}, data.bytes());
    });
    return data;
  }

  /// The three products are the passes of a linear layer, with M for its input, Q for its weight
  /// and P for its output, which the device's library has kernels for.
  void multiply(ConvPass pass, const Matrix& matrix, const Operand& a, const Operand& b,
                const Operand& result) const {
    const auto kernel = lower.device().convolution(
        {pass,
         {.samples = matrix.rows, .in_channels = matrix.columns, .out_channels = layout.rank}});
    lower.launch("powersgd.product", [=](Binder& on) {
      const device::ConvOperands operands{on.read(a), on.read(b), on.write(result),
                                          on.scratch(kernel->workspace_bytes())};
      if (!on.tracing()) kernel->run(on.queue(), operands);
    });
  }

  void form_first(const Operand& blocks, const Operand& first) const {
    const Index count = std::ssize(layout.whole_blocks);
    lower.launch("powersgd.pack", [=, all = gradients, scale = loss_scale](Binder& on) {
      device::map(on.queue(), count, kVariableBlock,
                  PackWhole{on.read<std::int32_t>(blocks), on.read<float>(all),
                            on.read<float>(scale), on.write<float>(first)});
    });
    for (const Matrix& matrix : layout.matrices) {
      const Operand m = gradients.elements(matrix.span);
      const Operand earlier = unsent.elements(matrix.span);
      lower.launch("powersgd.add_unsent", [=, scale = loss_scale](Binder& on) {
        device::map(on.queue(), 1, m.size(),
                    AddUnsent{on.read<float>(earlier), on.read<float>(scale), on.write<float>(m)});
      });
      multiply(ConvPass::forward, matrix, m, warm_start.elements(matrix.q),
               first.elements(matrix.p));
    }
  }

  void unpack_whole(const Operand& blocks, const Operand& first) const {
    const Index count = std::ssize(layout.whole_blocks);
    lower.launch("powersgd.unpack", [=, all = gradients](Binder& on) {
      device::map(
          on.queue(), count, kVariableBlock,
          UnpackWhole{on.read<std::int32_t>(blocks), on.read<float>(first), on.write<float>(all)});
    });
  }

  /// Returns a copy of the message, which summing will overwrite.
  Operand form_second(const Operand& first, const Operand& second) const {
    const Operand own = zeros(second.size());
    for (const Matrix& matrix : layout.matrices) {
      multiply(ConvPass::weight_gradient, matrix, gradients.elements(matrix.span),
               first.elements(matrix.p), own.elements(matrix.q));
    }
    lower.launch("powersgd.round", [=](Binder& on) {
      device::map(on.queue(), 1, own.size(),
                  RoundForSending{on.write<float>(own), on.write<float>(second)});
    });
    return own;
  }

  void keep_unsent(const Matrix& matrix, const Operand& p, const Operand& own_q) const {
    const Operand sent = lower.temporary(DType::f32, {matrix.span.size()});
    multiply(ConvPass::data_gradient, matrix, p, own_q, sent);
    const Operand m = gradients.elements(matrix.span);
    const Operand rest = unsent.elements(matrix.span);
    lower.launch("powersgd.keep_unsent", [=, flag = overflow](Binder& on) {
      device::map(on.queue(), 1, m.size(),
                  KeepUnsent{on.read<float>(flag), on.read<float>(m), on.read<float>(sent),
                             on.write<float>(rest)});
    });
  }

  void keep_warm_start(const Matrix& matrix, const Operand& kept, const Operand& q) const {
    const Operand start = warm_start.elements(matrix.q);
    lower.launch("powersgd.keep_start", [=, flag = overflow](Binder& on) {
      device::map(on.queue(), kept.size(), matrix.columns,
                  KeepWarmStart{on.read<float>(flag), on.read<float>(kept), on.read<float>(q),
                                matrix.columns, on.write<float>(start)});
    });
  }
};

/// Inputs: gradients, unsent gradients, loss scale, warm start.
class SumInLowRank final : public graph::Op {
 public:
  explicit SumInLowRank(Layout layout) : layout_(std::move(layout)) {}

  std::string_view name() const override { return "sum_in_low_rank"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const auto in = [&](std::size_t i) { return lower[node.inputs[i]]; };
    Step{lower, layout_, in(0), in(1), in(2), in(3), lower[node.outputs[0]]}.emit();
  }

 private:
  Layout layout_;
};

}  // namespace

graph::Value sum_in_low_rank(graph::Graph& graph, const graph::Gradients& gradients,
                             graph::Value loss_scale, Index rank) {
  Layout layout = layout_of(graph.variables(), rank);
  // With the rank in its name, a run that resumes with another starts it afresh.
  const graph::Value warm_start = layout.matrices.empty()
                                      ? graph::Value{}
                                      : graph.variable({fmt::format("powersgd/q{}", rank),
                                                        {layout.second_size},
                                                        graph::Role::optimizer,
                                                        graph::Init::normal(1)});
  const graph::Value unsent = graph.whole_bank(graph.variables().companion({.name = kUnsentBank}));
  // The second output has a home, so the node stays where nobody asks whether it overflowed.
  const graph::Type flat = graph.type(unsent);
  const auto outputs = graph.add(std::make_shared<SumInLowRank>(std::move(layout)),
                                 {graph.whole_bank(gradients.bank), unsent, loss_scale, warm_start},
                                 {{DType::f32, {}, graph::Placement::replicated}, flat});
  graph.edit(outputs[1]).home = graph::Home{gradients.bank, 0};
  return outputs[0];
}

}  // namespace lockstep::nn
