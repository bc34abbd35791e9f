#pragma once

#include <cfloat>
#include <string>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/math.hpp"
#include "lockstep/device/kernels/reduce_rows.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

#include "tasks/reid/ops/losses.hpp"

namespace lockstep::tasks::reid {

/// One element of an anchor's row.
struct Entry {
  float value;
  Relation relation;
  int column;
};

/// A softmax over logits, and the mean of their values under it.
struct Softmax {
  float largest;
  /// The sums of exp(logit - largest), and of that times the value.
  float sum;
  float weighted;

  LOCKSTEP_HD static Softmax empty() { return {-FLT_MAX, 0, 0}; }
  LOCKSTEP_HD static Softmax of(float logit, float value = 0) { return {logit, 1, value}; }

  LOCKSTEP_HD Softmax with(const Softmax& other) const {
    const Softmax high = largest < other.largest ? other : *this;
    const Softmax low = largest < other.largest ? *this : other;
    if (low.sum == 0) return high;
    const float factor = device::exp(low.largest - high.largest);
    return {high.largest, high.sum + low.sum * factor, high.weighted + low.weighted * factor};
  }

  /// Minus infinity if it is empty.
  LOCKSTEP_HD float log_sum() const { return largest + device::log(sum); }
  LOCKSTEP_HD float log_share(float logit) const { return (logit - largest) - device::log(sum); }
  LOCKSTEP_HD float share(float logit) const { return device::exp(logit - largest) / sum; }
  LOCKSTEP_HD float mean() const { return weighted / sum; }
};

namespace detail {

template <class Formula>
struct Rows {
  Formula formula;
  const float* values;
  const Relation* relations;
  Index columns;

  LOCKSTEP_HD Entry entry(Index row, Index column) const {
    const Index i = row * columns + column;
    return {values[i], relations[i], static_cast<int>(column)};
  }
};

template <class Formula>
struct ReduceToLoss {
  struct Total {
    typename Formula::Total total;
    /// Comparisons would drop a NaN, and a diverged run would go unnoticed.
    float nan_if_any;
  };

  Rows<Formula> rows;
  float* losses;
  typename Formula::Total* totals;

  LOCKSTEP_HD static Total nothing() { return {Formula::nothing(), 0}; }
  LOCKSTEP_HD static Total merge(const Total& a, const Total& b) {
    return {Formula::merge(a.total, b.total), a.nan_if_any + b.nan_if_any};
  }
  LOCKSTEP_HD Total term(Index row, Index column) const {
    const Entry entry = rows.entry(row, column);
    return {rows.formula.term(entry), 0 * entry.value};
  }
  LOCKSTEP_HD void finish(Index row, const Total& all) const {
    losses[row] = rows.formula.loss(all.total) + all.nan_if_any;
    totals[row] = all.total;
  }
};

template <class Formula>
struct SpreadGradient {
  Rows<Formula> rows;
  const float* dlosses;
  const typename Formula::Total* totals;
  float* dvalues;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index first) const {
    for (Index column = first; column < first + W; ++column) {
      dvalues[row * rows.columns + column] =
          dlosses[row] * rows.formula.slope(totals[row], rows.entry(row, column));
    }
  }
};

/// The forward pass, or with the totals and the losses' gradient as further inputs, the backward.
template <class Formula>
class RowLoss final : public graph::Op {
 public:
  RowLoss(std::string name, Formula formula) : name_(std::move(name)), formula_(formula) {}

  std::string_view name() const override { return name_; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    using Total = typename Formula::Total;
    const graph::Operand values = lower[node.inputs[0]];
    const graph::Operand relations = lower[node.inputs[1]];
    const graph::Operand result = lower[node.outputs[0]];
    const bool forward = node.inputs.size() == 2;
    const graph::Operand totals = lower[forward ? node.outputs[1] : node.inputs[2]];
    const graph::Operand dlosses = forward ? graph::Operand{} : lower[node.inputs[3]];
    lower.launch(name_, [=, formula = formula_](graph::Binder& on) {
      const Rows<Formula> rows{formula, on.read<float>(values), on.read<Relation>(relations),
                               values.columns()};
      if (forward) {
        device::reduce_rows(
            on.queue(), values.rows(), values.columns(),
            ReduceToLoss<Formula>{rows, on.write<float>(result), on.write<Total>(totals)});
      } else {
        device::map(on.queue(), values.rows(), values.columns(),
                    SpreadGradient<Formula>{rows, on.read<float>(dlosses), on.read<Total>(totals),
                                            on.write<float>(result)});
      }
    });
  }

  void derive(graph::Backward& backward) const override {
    const graph::Node& node = backward.node;
    backward.of_input[0] =
        emit(backward.graph, RowLoss(name_ + ".gradient", formula_),
             {node.inputs[0], node.inputs[1], node.outputs[1], backward.gradient},
             backward.graph.type(node.inputs[0]));
  }

 private:
  std::string name_;
  Formula formula_;
};

}  // namespace detail

/// Appends the loss of each row, which a formula states as a reduction and its derivative:
///
///     struct Total;
///     LOCKSTEP_HD static Total nothing();
///     LOCKSTEP_HD static Total merge(const Total& a, const Total& b);
///     LOCKSTEP_HD Total term(const Entry& entry) const;
///     LOCKSTEP_HD float loss(const Total& row) const;
///     LOCKSTEP_HD float slope(const Total& row, const Entry& entry) const;
template <class Formula>
graph::Value row_losses(graph::Graph& graph, const std::string& name, const Formula& formula,
                        graph::Value values, graph::Value relations) {
  const graph::Type type = graph.type(values);
  require(type.dtype == DType::f32 && type.shape.size() == 2 &&
              graph.type(relations) == graph::Type{DType::u8, type.shape, type.placement},
          graph, name, "an fp32 matrix and its relations", {values, relations});
  constexpr Index kTotalBytes = sizeof(typename Formula::Total);
  return graph.add(std::make_shared<detail::RowLoss<Formula>>(name, formula), {values, relations},
                   {{DType::f32, {type.shape[0]}, type.placement},
                    {DType::u8, {type.shape[0], kTotalBytes}, type.placement}})[0];
}

}  // namespace lockstep::tasks::reid
