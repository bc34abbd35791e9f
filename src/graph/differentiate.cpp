#include <algorithm>
#include <ranges>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"
#include "lockstep/graph/passes.hpp"

#include "graph/gradient_store.hpp"

namespace lockstep::graph {
namespace {

/// The gradient of one value, as its users add to it.
struct Tally {
  Value per_lane;
  /// Per sample or replicated.
  Value whole;
  /// The users that have not added theirs yet.
  int pending = 0;
  /// Whether `per_lane` is as a user's derivative gave it, for this value alone.
  bool unshared = false;

  void add(Graph& graph, Value gradient, bool is_unshared) {
    const bool lane = graph.type(gradient).placement == Placement::lane;
    Value& sum = lane ? per_lane : whole;
    unshared = is_unshared && !per_lane && !whole;
    sum = sum ? graph::add(graph, sum, gradient) : gradient;
    --pending;
  }

  Value total(Graph& graph) const {
    if (!per_lane) return whole;
    const Value summed = lane_sum(graph, per_lane);
    return whole ? graph::add(graph, summed, whole) : summed;
  }
};

/// By value: whether it is a parameter, or a gradient can flow from it to one.
std::vector<bool> find_trainable(const Graph& graph) {
  std::vector<bool> trainable(graph.value_count());
  for (std::size_t id = 0; id < trainable.size(); ++id) {
    const ValueInfo& info = graph.info({static_cast<int>(id)});
    trainable[id] =
        info.variable && !info.frozen && graph.variables().all()[*info.variable].is_parameter();
  }
  for (const Node& node : graph.nodes()) {
    if (node.op->stops_gradient() || node.outputs.empty()) continue;
    trainable[node.outputs[0].id] =
        std::ranges::any_of(node.inputs, [&](Value in) { return in && trainable[in.id]; });
  }
  return trainable;
}

class Differentiator {
 public:
  Differentiator(Graph& graph, Value loss, Exchange exchange)
      : graph_(graph), trainable_(find_trainable(graph)), tallies_(graph.value_count()) {
    tallies_[loss.id].pending = 1;
    std::vector<bool> reached(graph.variables().all().size());
    for (const Node& node : std::views::reverse(graph.nodes())) {
      if (node.outputs.empty() || tallies_[node.outputs[0].id].pending == 0) continue;
      path_.push_back(node);
      for (const Value input : node.inputs) {
        if (!wants(input)) continue;
        ++tallies_[input.id].pending;
        if (const auto variable = graph.info(input).variable) reached[*variable] = true;
      }
    }
    store_ = std::make_unique<GradientStore>(graph, std::move(reached), exchange);
  }

  Gradients run(Value loss, Value seed) {
    if (!wants(loss)) throw Failure("the loss depends on no parameter");
    tallies_[loss.id].add(graph_, seed, false);
    for (const Node& node : path_) derive(node);
    return store_->result();
  }

 private:
  bool wants(Value value) const { return value && trainable_[value.id]; }

  void derive(const Node& node) {
    Backward backward{graph_, node, tallies_[node.outputs[0].id].total(graph_)};
    for (const Value input : node.inputs) backward.wanted.push_back(wants(input));
    backward.of_input.resize(node.inputs.size());
    const std::size_t values_before = graph_.value_count();
    Tally* first = wants(node.inputs[0]) ? &tallies_[node.inputs[0].id] : nullptr;
    if (first != nullptr) backward.received = first->whole;
    node.op->derive(backward);
    if (first != nullptr) first->whole = backward.received;

    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (!backward.wanted[i]) continue;
      const Value gradient = backward.of_input[i];
      if (!gradient) throw Failure("{} has no derivative for input {}", node.op->name(), i);
      const bool unshared = std::cmp_greater_equal(gradient.id, values_before) &&
                            std::ranges::count(backward.of_input, gradient) == 1;
      receive(node.inputs[i], gradient, unshared);
    }
  }

  void receive(Value value, Value gradient, bool unshared) {
    Tally& tally = tallies_[value.id];
    tally.add(graph_, gradient, unshared);
    if (tally.pending > 0 || !graph_.info(value).variable) return;
    store_->put(value, tally.whole ? tally.total(graph_) : tally.per_lane, tally.unshared);
  }

  Graph& graph_;
  std::vector<bool> trainable_;
  std::vector<Tally> tallies_;
  /// The nodes between the loss and the parameters, last first.
  std::vector<Node> path_;
  std::unique_ptr<GradientStore> store_;
};

}  // namespace

Gradients differentiate(Graph& graph, Value loss, Value seed, Exchange exchange) {
  const Type scalar{DType::f32, {}, Placement::replicated};
  require(graph.type(loss) == scalar && graph.type(seed) == scalar, graph, "differentiate",
          "replicated fp32 scalars", {loss, seed});
  return Differentiator(graph, loss, exchange).run(loss, seed);
}

}  // namespace lockstep::graph
