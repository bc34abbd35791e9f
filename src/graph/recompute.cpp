#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "lockstep/graph/op.hpp"
#include "lockstep/graph/passes.hpp"

namespace lockstep::graph {
namespace {

/// The forward pass, as the choice of segments sees it. Place p is just before node p.
class Forward {
 public:
  Forward(const Graph& graph, std::size_t nodes)
      : graph_(&graph), last_user_(graph.value_count()), made_(nodes + 1), crossing_(nodes + 1) {
    for (std::size_t i = 0; i < nodes; ++i) {
      for (const Value input : graph.nodes()[i].inputs) {
        if (input) last_user_[input.id] = i;
      }
    }
    for (const auto& [name, value] : graph.outputs()) last_user_[value.id] = nodes;
    for (std::size_t i = 0; i < nodes; ++i) {
      made_[i + 1] = made_[i];
      for (const Value output : graph.nodes()[i].outputs) {
        const Type type = graph.type(output);
        if (type.placement != Placement::sample) continue;
        const auto bytes = static_cast<double>(element_count(type.shape) * size_of(type.dtype));
        made_[i + 1] += bytes;
        for (std::size_t p = i + 1; p <= last_user_[output.id]; ++p) crossing_[p] += bytes;
      }
    }
  }

  /// The ends of segments of at most `share` of the activations each, chosen so that the fewest
  /// bytes cross them. In a ResNet these are ends of blocks.
  std::vector<std::size_t> segment_ends(double share) const {
    const std::size_t nodes = made_.size() - 1;
    std::vector<double> cost(nodes + 1, std::numeric_limits<double>::infinity());
    std::vector<std::size_t> start(nodes + 1);
    cost[0] = 0;
    for (std::size_t end = 1; end <= nodes; ++end) {
      for (std::size_t begin = end; begin-- > 0;) {
        if (begin + 1 < end && made_[end] - made_[begin] > share * made_.back()) break;
        if (cost[begin] + crossing_[end] >= cost[end]) continue;
        cost[end] = cost[begin] + crossing_[end];
        start[end] = begin;
      }
    }
    std::vector<std::size_t> ends;
    for (std::size_t end = nodes; end > 0; end = start[end]) ends.insert(ends.begin(), end);
    return ends;
  }

  double share_before(std::size_t place) const { return made_[place] / made_.back(); }

  /// Whether running the node again needs no exchange, and nothing from `end` on uses it going
  /// forward.
  bool can_drop(std::size_t node, std::size_t end) const {
    const std::vector<Value>& outputs = graph_->nodes()[node].outputs;
    return !outputs.empty() && std::ranges::all_of(outputs, [&](Value output) {
      return graph_->type(output).placement == Placement::sample && last_user_[output.id] < end;
    });
  }

 private:
  const Graph* graph_;
  std::vector<std::size_t> last_user_;
  /// By place: the bytes of activations made before it, and of those that are used after it.
  std::vector<double> made_;
  std::vector<double> crossing_;
};

/// Rewrites the backward pass so that it makes a dropped value again when it first needs it.
class Rewriter {
 public:
  Rewriter(Graph& graph, std::vector<bool> dropped)
      : graph_(&graph), dropped_(std::move(dropped)), remade_(graph.value_count()) {}

  void run() {
    const std::vector<Node> original = graph_->nodes();
    nodes_.assign(original.begin(), original.begin() + std::ssize(dropped_));
    for (std::size_t i = dropped_.size(); i < original.size(); ++i) {
      Node node = with_inputs_remade(original[i]);
      nodes_.push_back(std::move(node));
    }
    graph_->replace_nodes(std::move(nodes_));
  }

 private:
  Node with_inputs_remade(Node node) {
    for (Value& input : node.inputs) {
      const auto producer = input ? graph_->info(input).producer : std::nullopt;
      if (!producer || *producer >= dropped_.size() || !dropped_[*producer]) continue;
      if (!remade_[input.id]) run_again(*producer);
      input = remade_[input.id];
    }
    return node;
  }

  void run_again(std::size_t index) {
    const Node node = with_inputs_remade(nodes_[index]);
    std::vector<Type> types;
    types.reserve(node.outputs.size());
    for (const Value output : node.outputs) types.push_back(graph_->type(output));
    const std::vector<Value> copies = graph_->add(node.op, node.inputs, types);
    for (std::size_t i = 0; i < copies.size(); ++i) remade_[node.outputs[i].id] = copies[i];
    nodes_.push_back(graph_->nodes().back());
  }

  Graph* graph_;
  /// By forward node.
  std::vector<bool> dropped_;
  /// By value.
  std::vector<Value> remade_;
  std::vector<Node> nodes_;
};

}  // namespace

void recompute(Graph& graph, Value loss, const Recomputation& how) {
  remove_unused(graph);
  const std::size_t forward_nodes = graph.info(loss).producer.value() + 1;
  const Forward forward(graph, forward_nodes);
  std::vector<bool> dropped(forward_nodes);
  std::size_t node = 0;
  for (const std::size_t end : forward.segment_ends(how.segment_share)) {
    // The last segment is needed at once.
    if (end == forward_nodes || forward.share_before(node) >= how.share) break;
    for (; node < end; ++node) dropped[node] = forward.can_drop(node, end);
  }
  Rewriter(graph, std::move(dropped)).run();
}

}  // namespace lockstep::graph
