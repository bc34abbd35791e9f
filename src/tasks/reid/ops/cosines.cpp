#include <cmath>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/reduce_rows.hpp"
#include "lockstep/graph/column_sums.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "tasks/reid/ops/heads.hpp"

namespace lockstep::tasks::reid {
namespace {

using device::generate;
using device::load;
using graph::Binder;
using graph::Operand;

constexpr float kLeastLength = 1e-12F;

struct InverseLengths : device::RowSum {
  const float* x;
  Index width;
  float* inverses;

  LOCKSTEP_HD float term(Index row, Index k) const {
    return x[row * width + k] * x[row * width + k];
  }
  LOCKSTEP_HD void finish(Index row, float squares) const {
    const float length = sqrtf(squares);
    inverses[row] = 1 / (length < kLeastLength ? kLeastLength : length);
  }
};

void invert_lengths(graph::Lowering& lower, const Operand& x, const Operand& inverses) {
  lower.launch("inverse_lengths", [=](Binder& on) {
    device::reduce_rows(
        on.queue(), x.rows(), x.columns(),
        InverseLengths{{}, on.read<float>(x), x.columns(), on.write<float>(inverses)});
  });
}

enum class Each { row, column };

struct Rescale {
  Each each;
  const float* x;
  const float* factors;
  Index width;
  float* y;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const auto value = load<W>(x + row * width + c);
    device::store(y + row * width + c, generate<W>([&](int k) {
                    return value[k] * factors[each == Each::row ? row : c + k];
                  }));
  }
};

void rescale(graph::Lowering& lower, Each each, const Operand& x, const Operand& factors,
             const Operand& y) {
  lower.launch(each == Each::row ? "scale_rows" : "scale_columns", [=](Binder& on) {
    device::map(
        on.queue(), x.rows(), x.columns(),
        Rescale{each, on.read<float>(x), on.read<float>(factors), x.columns(), on.write<float>(y)});
  });
}

struct RowProducts : device::RowSum {
  const float* a;
  const float* b;
  Index width;
  float* products;

  LOCKSTEP_HD float term(Index row, Index k) const {
    return a[row * width + k] * b[row * width + k];
  }
  LOCKSTEP_HD void finish(Index row, float sum) const { products[row] = sum; }
};

/// The part of the gradient that is at right angles to the row.
struct AcrossRow {
  const float* dy;
  const float* y;
  const float* along;
  const float* inverses;
  Index width;
  float* dx;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const auto gradient = load<W>(dy + row * width + c);
    const auto unit = load<W>(y + row * width + c);
    device::store(dx + row * width + c, generate<W>([&](int k) {
                    return fmaf(-along[row], unit[k], gradient[k]) * inverses[row];
                  }));
  }
};

struct UnitRowsGradient final : graph::Op {
  std::string_view name() const override { return "unit_rows.gradient"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand dy = lower[node.inputs[0]];
    const Operand y = lower[node.inputs[1]];
    const Operand inverses = lower[node.inputs[2]];
    const Operand dx = lower[node.outputs[0]];
    const Operand along = lower.temporary(DType::f32, inverses.shape);
    lower.launch("unit_rows.along", [=](Binder& on) {
      device::reduce_rows(
          on.queue(), y.rows(), y.columns(),
          RowProducts{
              {}, on.read<float>(dy), on.read<float>(y), y.columns(), on.write<float>(along)});
    });
    lower.launch(std::string(name()), [=](Binder& on) {
      device::map(on.queue(), y.rows(), y.columns(),
                  AcrossRow{on.read<float>(dy), on.read<float>(y), on.read<float>(along),
                            on.read<float>(inverses), y.columns(), on.write<float>(dx)});
    });
  }
};

struct UnitRows final : graph::Op {
  std::string_view name() const override { return "unit_rows"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand inverses = lower[node.outputs[1]];
    invert_lengths(lower, x, inverses);
    rescale(lower, Each::row, x, inverses, lower[node.outputs[0]]);
  }

  void derive(graph::Backward& backward) const override {
    const graph::Node& node = backward.node;
    backward.of_input[0] = emit(backward.graph, UnitRowsGradient{},
                                {backward.gradient, node.outputs[0], node.outputs[1]},
                                backward.graph.type(node.inputs[0]));
  }
};

/// For each lane and class, the gradient through the length of the class's weight, as a multiple
/// of that weight.
struct LengthPulls {
  static constexpr int kSums = 1;
  const float* dcosines;
  const float* cosines;
  const float* inverses;
  Index classes;
  float* pulls;

  template <int W>
  LOCKSTEP_HD device::Array<device::Pack<W>, 1> terms(Index /*lane*/, Index row, Index c) const {
    const auto gradient = load<W>(dcosines + row * classes + c);
    const auto cosine = load<W>(cosines + row * classes + c);
    return {{generate<W>([&](int k) { return gradient[k] * cosine[k]; })}};
  }
  LOCKSTEP_HD void finish(Index lane, Index c, const device::Pack<1>& sum) const {
    pulls[lane * classes + c] = -sum[0] * inverses[c] * inverses[c];
  }
};

struct OverLengthsGradient final : graph::Op {
  std::string_view name() const override { return "class_cosines.gradient"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand dcosines = lower[node.inputs[0]];
    const Operand cosines = lower[node.inputs[1]];
    const Operand inverses = lower[node.inputs[2]];
    const Operand pulls = lower.temporary(DType::f32, {lower.local_lanes(), cosines.columns()});
    const device::ColumnExtent extent = lane_extent(lower, cosines);
    rescale(lower, Each::column, dcosines, inverses, lower[node.outputs[0]]);
    lower.launch(std::string(name()), [=](Binder& on) {
      sum_columns(on, extent,
                  LengthPulls{on.read<float>(dcosines), on.read<float>(cosines),
                              on.read<float>(inverses), extent.columns, on.write<float>(pulls)});
    });
    for (const auto& [lane, dweight] : lower.parts(node.outputs[1])) {
      rescale(lower, Each::row, lower[node.inputs[3]], pulls.slice(lane), dweight);
    }
  }
};

/// Divides each class's products by the length of its weight. Taking the product with unit weights
/// instead would need the weights' whole gradient on every rank, and so a second exchange of it.
struct OverLengths final : graph::Op {
  std::string_view name() const override { return "class_cosines"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand inverses = lower[node.outputs[1]];
    invert_lengths(lower, lower[node.inputs[1]], inverses);
    rescale(lower, Each::column, lower[node.inputs[0]], inverses, lower[node.outputs[0]]);
  }

  void derive(graph::Backward& backward) const override {
    graph::Graph& graph = backward.graph;
    const graph::Node& node = backward.node;
    const graph::Type parts{DType::f32, graph.type(node.inputs[1]).shape, graph::Placement::lane};
    backward.of_input =
        graph.add(std::make_shared<OverLengthsGradient>(),
                  {backward.gradient, node.outputs[0], node.outputs[1], node.inputs[1]},
                  {graph.type(node.inputs[0]), parts});
  }
};

}  // namespace

graph::Value unit_rows(graph::Graph& graph, graph::Value x) {
  const graph::Type type = graph.type(x);
  require(type.dtype == DType::f32 && type.shape.size() == 2 &&
              type.placement != graph::Placement::lane,
          graph, "unit_rows", "an fp32 matrix", {x});
  return graph.add(std::make_shared<UnitRows>(), {x},
                   {type, {DType::f32, {type.shape[0]}, type.placement}})[0];
}

graph::Value class_cosines(graph::Graph& graph, graph::Value features, graph::Value weight) {
  const graph::Value products = linear(graph, unit_rows(graph, features), weight);
  const graph::Type type = graph.type(products);
  return graph.add(std::make_shared<OverLengths>(), {products, weight},
                   {type, {DType::f32, {type.shape[1]}, graph::Placement::replicated}})[0];
}

}  // namespace lockstep::tasks::reid
