#include "nn/ops/norms.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/reduce_rows.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep::nn {
namespace {

using device::kWide;
using graph::Binder;
using graph::Operand;

/// Norms are summed over pieces of this many elements, counted from a parameter's start, so no
/// rank count has a say in their order.
constexpr Index kPiece = 8192;

struct AddSquares {
  using Total = Squares;

  LOCKSTEP_HD static Squares nothing() { return {0, 0}; }
  LOCKSTEP_HD static Squares merge(Squares a, Squares b) {
    return {a.weight + b.weight, a.gradient + b.gradient};
  }
};

struct SumPiece : AddSquares {
  const Range* pieces;
  const float* weights;
  const float* gradients;
  const float* loss_scale;
  Squares* sums;

  /// The last pack may reach into the zeros between two parameters.
  LOCKSTEP_HD Squares term(Index piece, Index pack) const {
    const Index i = pieces[piece].begin + pack * kWide;
    if (i >= pieces[piece].end) return nothing();
    const float factor = 1 / *loss_scale;
    const auto w = device::load<kWide>(weights + i);
    const auto g = device::load<kWide>(gradients + i);
    float weight = 0;
    float gradient = 0;
    for (int k = 0; k < kWide; ++k) {
      weight = fmaf(w[k], w[k], weight);
      gradient = fmaf(g[k] * factor, g[k] * factor, gradient);
    }
    return {weight, gradient};
  }

  LOCKSTEP_HD void finish(Index piece, Squares total) const { sums[piece] = total; }
};

struct SumRun : AddSquares {
  /// Each run is a range of `pieces`.
  const Range* runs;
  const Squares* pieces;
  Squares* sums;

  LOCKSTEP_HD Squares term(Index run, Index i) const {
    return i < runs[run].end - runs[run].begin ? pieces[runs[run].begin + i] : nothing();
  }
  LOCKSTEP_HD void finish(Index run, Squares total) const { sums[run] = total; }
};

/// Inputs: parameters, gradients, loss scale.
class ParameterNorms final : public graph::Op {
 public:
  explicit ParameterNorms(const graph::Variables& variables) {
    for (const graph::Variable& variable : variables.all()) {
      if (!variable.is_parameter()) continue;
      const Index first = std::ssize(pieces_);
      const Range span = variable.span();
      for (Index i = span.begin; i < span.end; i += kPiece) {
        pieces_.push_back({i, std::min(span.end, i + kPiece)});
      }
      runs_.push_back({first, std::ssize(pieces_)});
      longest_run_ = std::max(longest_run_, runs_.back().size());
    }
  }

  Index results() const { return std::ssize(runs_) + 1; }

  std::string_view name() const override { return "parameter_norms"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand weights = lower[node.inputs[0]];
    const Operand gradients = lower[node.inputs[1]];
    const Operand loss_scale = lower[node.inputs[2]];
    const Operand norms = lower[node.outputs[0]];
    const Operand runs = lower.table(runs_);
    const Operand pieces = lower.table(pieces_);
    const Index count = std::ssize(pieces_);
    const Index parameters = results() - 1;
    const Operand whole_run = lower.table(std::vector{Range{0, count}});
    const Operand whole = norms.slice({parameters, parameters + 1});
    lower.launch("parameter_norms", [=, longest = longest_run_](Binder& on) {
      auto* sums = static_cast<Squares*>(on.scratch(count * sizeof(Squares)));
      device::reduce_rows(on.queue(), count, kPiece / kWide,
                          SumPiece{{},
                                   on.read<Range>(pieces),
                                   on.read<float>(weights),
                                   on.read<float>(gradients),
                                   on.read<float>(loss_scale),
                                   sums});
      device::reduce_rows(on.queue(), parameters, longest,
                          SumRun{{}, on.read<Range>(runs), sums, on.write<Squares>(norms)});
      device::reduce_rows(on.queue(), 1, count,
                          SumRun{{}, on.read<Range>(whole_run), sums, on.write<Squares>(whole)});
    });
  }

 private:
  std::vector<Range> pieces_;
  std::vector<Range> runs_;
  Index longest_run_ = 0;
};

}  // namespace

graph::Value parameter_norms(graph::Graph& graph, const graph::Gradients& gradients,
                             graph::Value loss_scale) {
  ParameterNorms op(graph.variables());
  const graph::Type norms{DType::u8, {op.results(), sizeof(Squares)}, graph::Placement::replicated};
  return emit(graph, std::move(op),
              {graph.whole_bank(graph::Variables::kParameters), graph.whole_bank(gradients.bank),
               loss_scale},
              norms);
}

}  // namespace lockstep::nn
