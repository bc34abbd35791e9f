#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "lockstep/graph/graph.hpp"

namespace lockstep::graph {

class Lowering;
class OnnxGraph;

/// What an op is given to state its derivative.
struct Backward {
  Graph& graph;
  const Node& node;
  /// The gradient of the first output. A sample value's is a sample value; any other's is
  /// replicated. Further outputs only carry things over to the backward pass.
  Value gradient;
  /// Whether each input's gradient is needed.
  std::vector<bool> wanted;
  /// For the op to fill. A replicated input's gradient may be replicated or have a part per lane.
  std::vector<Value> of_input;
  /// What later users have given to the first input so far, if anything. An op that adds this to
  /// that input's gradient on its way sets it to none.
  Value received;
};

/// An operation with its settings. Its file holds its shapes, kernels and derivative together.
class Op {
 public:
  virtual ~Op() = default;

  virtual std::string_view name() const = 0;

  /// Emits the launches that compute the node on this rank. A node whose outputs are all per
  /// sample may be run twice, so it must write nothing else and emit no collective.
  virtual void lower(Lowering& lower, const Node& node) const = 0;

  /// Appends the nodes that give the inputs' gradients. Throws unless overridden.
  virtual void derive(Backward& backward) const;

  /// Says in ONNX's operators what the node computes in evaluation. Throws unless overridden.
  virtual void to_onnx(OnnxGraph& onnx, const Node& node) const;

  /// Whether no gradient flows back through this op, on purpose.
  virtual bool stops_gradient() const { return false; }

  /// One node that gives the same bits as `self` followed by `next`, its only user, if there is
  /// such a node.
  virtual std::optional<Node> absorb(const Node& /*self*/, const Node& /*next*/) const {
    return std::nullopt;
  }

  /// Whether its output, of Placement::lane, may be changed to Placement::subtree.
  virtual bool can_sum_subtrees() const { return false; }
};

/// Appends a node with one output.
template <class ConcreteOp>
Value emit(Graph& graph, ConcreteOp op, std::vector<Value> inputs, const Type& output) {
  return graph.add(std::make_shared<ConcreteOp>(std::move(op)), std::move(inputs), {output})[0];
}

/// Unless `holds`, throws a Failure that reads "<op> needs <need>, and got <the values' types>".
void require(bool holds, const Graph& graph, std::string_view op, std::string_view need,
             const std::vector<Value>& values);

}  // namespace lockstep::graph
