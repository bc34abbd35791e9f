#include "nn/ops/trust.hpp"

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

struct Squares {
  double weight;
  double gradient;
};

struct SumPiece {
  using Total = Squares;

  const Range* pieces;
  const float* weights;
  const float* gradients;
  const float* loss_scale;
  Squares* sums;

  LOCKSTEP_HD static Squares nothing() { return {0, 0}; }
  LOCKSTEP_HD static Squares merge(Squares a, Squares b) {
    return {a.weight + b.weight, a.gradient + b.gradient};
  }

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

struct FormRatio {
  /// Each parameter's run of pieces.
  const Range* runs;
  const Squares* sums;
  double trust;
  double decay;
  float* ratios;

  LOCKSTEP_HD void operator()(Index parameter) const {
    Squares total = SumPiece::nothing();
    for (Index i = runs[parameter].begin; i < runs[parameter].end; ++i) {
      total = SumPiece::merge(total, sums[i]);
    }
    const double weight = sqrt(total.weight);
    const double gradient = sqrt(total.gradient);
    const bool defined = weight > 0 && gradient > 0;
    ratios[parameter] =
        defined ? static_cast<float>(trust * weight / (gradient + decay * weight)) : 1.0F;
  }
};

/// Inputs: parameters, gradients, loss scale.
class TrustRatios final : public graph::Op {
 public:
  TrustRatios(const graph::Variables& variables, const OptimizerOptions& options)
      : trust_(options.trust), decay_(options.weight_decay) {
    for (const graph::Variable& variable : variables.all()) {
      if (!variable.is_parameter()) continue;
      const Index first = std::ssize(pieces_);
      const Range span = variable.role == graph::Role::weight ? variable.span() : Range{};
      for (Index i = span.begin; i < span.end; i += kPiece) {
        pieces_.push_back({i, std::min(span.end, i + kPiece)});
      }
      runs_.push_back({first, std::ssize(pieces_)});
    }
  }

  Index parameters() const { return std::ssize(runs_); }

  std::string_view name() const override { return "trust_ratios"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand weights = lower[node.inputs[0]];
    const Operand gradients = lower[node.inputs[1]];
    const Operand loss_scale = lower[node.inputs[2]];
    const Operand ratios = lower[node.outputs[0]];
    const Operand runs = lower.table(runs_);
    const Index count = std::ssize(pieces_);
    const Operand pieces = count == 0 ? Operand{} : lower.table(pieces_);
    lower.launch("trust_ratios", [=, trust = trust_, decay = decay_](Binder& on) {
      auto* sums = static_cast<Squares*>(on.scratch(count * sizeof(Squares)));
      if (count > 0) {
        device::reduce_rows(on.queue(), count, kPiece / kWide,
                            SumPiece{on.read<Range>(pieces), on.read<float>(weights),
                                     on.read<float>(gradients), on.read<float>(loss_scale), sums});
      }
      device::for_each(
          on.queue(), ratios.size(),
          FormRatio{on.read<Range>(runs), sums, trust, decay, on.write<float>(ratios)});
    });
  }

 private:
  double trust_;
  double decay_;
  std::vector<Range> pieces_;
  std::vector<Range> runs_;
};

}  // namespace

graph::Value trust_ratios(graph::Graph& graph, const graph::Gradients& gradients,
                          graph::Value loss_scale, const OptimizerOptions& options) {
  TrustRatios op(graph.variables(), options);
  const graph::Type ratios{DType::f32, {op.parameters()}, graph::Placement::replicated};
  return emit(graph, std::move(op),
              {graph.whole_bank(graph::Variables::kParameters), graph.whole_bank(gradients.bank),
               loss_scale},
              ratios);
}

}  // namespace lockstep::nn
