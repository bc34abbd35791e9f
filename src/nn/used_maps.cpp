#include "lockstep/nn/used_maps.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "lockstep/graph/unused.hpp"

namespace lockstep::nn {
namespace {

using MapChoice = std::function<std::vector<Value>(const std::vector<FeatureMap>&)>;

/// The variables that `results` are computed from, by their indices.
std::set<int> variables_behind(const graph::Graph& graph, const std::vector<Value>& results) {
  std::set<int> needed;
  for (const Value result : results) needed.insert(result.id);
  const auto is_needed = [&](Value value) { return needed.contains(value.id); };
  std::set<int> variables;
  for (const graph::Node& node : std::views::reverse(graph.nodes())) {
    if (std::ranges::none_of(node.outputs, is_needed)) continue;
    for (const Value input : node.inputs) {
      if (!input) continue;
      needed.insert(input.id);
      if (const auto index = graph.info(input).variable) variables.insert(*index);
    }
  }
  return variables;
}

/// Builds the backbone on the side, in both phases, to see what the chosen maps can do without.
/// Declares all its variables, so that the unused ones keep their places among the others.
void declare_layers(const Backbone& backbone, const Scope& scope, graph::Type images,
                    const MapChoice& choose) {
  graph::Variables& variables = scope.graph().variables();
  graph::Variables drafted(variables.activation_dtype());
  std::set<int> used;
  images.shape[0] = 2;
  for (const graph::Phase phase : {graph::Phase::evaluation, graph::Phase::training}) {
    graph::Graph draft(drafted, {images.shape[0], 1}, phase);
    const std::vector<FeatureMap> maps =
        feature_maps(backbone, Scope(draft, scope.prefix()), draft.input("images", images));
    used.merge(variables_behind(draft, choose(maps)));
  }
  for (int index = 0; const graph::Variable& variable : drafted.all()) {
    if (used.contains(index++)) {
      variables.declare(variable);
    } else {
      declare_unused(variables, variable.name);
    }
  }
}

void remove_unused_layers(graph::Graph& graph) {
  std::set<int> removed;
  const auto is_absent = [&](Value value) {
    if (!value) return false;
    const auto index = graph.info(value).variable;
    return index ? is_unused(graph.variables().all()[*index]) : removed.contains(value.id);
  };
  std::vector<graph::Node> kept;
  for (const graph::Node& node : graph.nodes()) {
    if (std::ranges::none_of(node.inputs, is_absent)) {
      kept.push_back(node);
      continue;
    }
    for (const Value output : node.outputs) removed.insert(output.id);
  }
  graph.replace_nodes(std::move(kept));
}

std::vector<Value> chosen_maps(const Backbone& backbone, const Scope& scope, Value images,
                               const MapChoice& choose) {
  declare_layers(backbone, scope, scope.graph().type(images), choose);
  std::vector<Value> chosen = choose(feature_maps(backbone, scope, images));
  remove_unused_layers(scope.graph());
  return chosen;
}

}  // namespace

std::vector<Value> maps_at_strides(const Backbone& backbone, const Scope& scope, Value images,
                                   const std::vector<Index>& strides,
                                   const config::Recipe& recipe) {
  return chosen_maps(backbone, scope, images, [&](const std::vector<FeatureMap>& maps) {
    std::vector<Value> chosen;
    chosen.reserve(strides.size());
    for (const Index stride : strides) chosen.push_back(map_at_stride(maps, stride, recipe));
    return chosen;
  });
}

Value last_map(const Backbone& backbone, const Scope& scope, Value images) {
  const auto last = [](const std::vector<FeatureMap>& maps) {
    return std::vector{maps.back().value};
  };
  return chosen_maps(backbone, scope, images, last).front();
}

}  // namespace lockstep::nn
