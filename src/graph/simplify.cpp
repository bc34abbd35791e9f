#include <algorithm>
#include <ranges>
#include <utility>

#include "lockstep/graph/op.hpp"
#include "lockstep/graph/passes.hpp"

namespace lockstep::graph {
namespace {

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.value_count());
  for (const Node& node : graph.nodes()) {
    for (const Value input : node.inputs) {
      if (input) ++uses[input.id];
    }
  }
  for (const auto& [name, value] : graph.outputs()) ++uses[value.id];
  return uses;
}

void keep_nodes_with_an_op(Graph& graph, std::vector<Node> nodes) {
  std::erase_if(nodes, [](const Node& node) { return !node.op; });
  graph.replace_nodes(std::move(nodes));
}

}  // namespace

void fuse(Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::vector<Node> nodes = graph.nodes();
  // The fused node takes the later one's place, where all its inputs exist.
  for (Node& node : nodes) {
    for (const Value input : std::vector(node.inputs)) {
      if (!input || uses[input.id] != 1) continue;
      const auto producer = graph.info(input).producer;
      if (!producer) continue;
      Node& earlier = nodes[*producer];
      if (auto fused = earlier.op->absorb(earlier, node)) {
        node = std::move(*fused);
        earlier = {};
        break;
      }
    }
  }
  keep_nodes_with_an_op(graph, std::move(nodes));
}

void remove_unused(Graph& graph) {
  std::vector<int> uses = count_uses(graph);
  std::vector<Node> nodes = graph.nodes();
  const auto needed = [&](Value value) { return uses[value.id] > 0 || graph.info(value).home; };
  for (Node& node : std::views::reverse(nodes)) {
    if (node.outputs.empty() || std::ranges::any_of(node.outputs, needed)) continue;
    for (const Value input : node.inputs) {
      if (input) --uses[input.id];
    }
    node = {};
  }
  keep_nodes_with_an_op(graph, std::move(nodes));
}

void ready_for_device(Graph& graph, const device::DeviceInfo& device) {
  remove_unused(graph);
  if (device.fuses_norms) fuse_norms_into_convolutions(graph);
}

}  // namespace lockstep::graph
