#include <cstdint>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

#include "tasks/reid/ops/losses.hpp"

namespace lockstep::tasks::reid {
namespace {

using graph::Binder;
using graph::Operand;

struct Relate {
  /// Whether the columns are the same samples as the rows, or classes.
  bool pairs;
  const std::int32_t* labels;
  Index columns;
  Relation* relations;

  LOCKSTEP_HD void operator()(Index i) const {
    const Index row = i / columns;
    const Index column = i % columns;
    const bool same = labels[row] == (pairs ? labels[column] : column);
    relations[i] = same ? Relation::positive : Relation::negative;
    if (pairs && row == column) relations[i] = Relation::itself;
  }
};

class Relations final : public graph::Op {
 public:
  explicit Relations(bool pairs) : pairs_(pairs) {}

  std::string_view name() const override { return "relations"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Operand labels = lower[node.inputs[0]];
    const Operand relations = lower[node.outputs[0]];
    lower.launch(std::string(name()), [=, pairs = pairs_](Binder& on) {
      device::for_each(on.queue(), relations.size(),
                       Relate{pairs, on.read<std::int32_t>(labels), relations.columns(),
                              on.write<Relation>(relations)});
    });
  }

 private:
  bool pairs_;
};

}  // namespace

graph::Value class_relations(graph::Graph& graph, graph::Value labels, Index classes) {
  require(graph.type(labels) == graph::Type{DType::i32, {graph.batch()}}, graph, "class_relations",
          "an int32 label for each sample", {labels});
  return emit(graph, Relations(false), {labels}, {DType::u8, {graph.batch(), classes}});
}

graph::Value pair_relations(graph::Graph& graph, graph::Value labels) {
  constexpr auto kWhole = graph::Placement::replicated;
  const Index count = graph.batch();
  require(graph.type(labels) == graph::Type{DType::i32, {count}, kWhole}, graph, "pair_relations",
          "gathered int32 labels", {labels});
  return emit(graph, Relations(true), {labels}, {DType::u8, {count, count}, kWhole});
}

}  // namespace lockstep::tasks::reid
