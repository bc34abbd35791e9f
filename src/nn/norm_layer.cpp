#include "lockstep/nn/norm_layer.hpp"

#include <utility>

#include "lockstep/base/error.hpp"

#include "nn/ops/group_norm.hpp"

namespace lockstep::nn {
namespace {

Value norm_of_each_image(const Scope& scope, Value x, Index groups) {
  const Shape shape{scope.channels(x)};
  const Value scale =
      scope.variable("weight", shape, graph::Role::norm_scale, graph::Init::constant(1));
  const Value shift =
      scope.variable("bias", shape, graph::Role::norm_shift, graph::Init::constant(0));
  return group_norm(scope.graph(), x, scale, shift, groups);
}

Value frozen_norm(const Scope& scope, Value x) {
  const auto buffer = [&](const char* name, double value) {
    return scope.variable(name, {scope.channels(x)}, graph::Role::buffer,
                          graph::Init::constant(value));
  };
  const graph::BatchNormOptions options{.frozen = true};
  return graph::batch_norm(scope.graph(), x,
                           {buffer("weight", 1), buffer("bias", 0), buffer("running_mean", 0),
                            buffer("running_var", 1 - options.epsilon)},
                           options);
}

}  // namespace

config::Key norm_kind_key(std::string name, std::string help) {
  return config::text(std::move(name), "batch", std::move(help))
      .one_of({"batch", "frozen", "group"});
}

std::vector<config::Key> norm_keys() {
  return {norm_kind_key("model.norm",
                        "Batch norms, batch norms that never change, or group norms instead."),
          config::integer("model.norm_groups", std::to_string(NormLayer::kUsualGroups),
                          "The groups of channels in a group norm.")
              .between(1, 1024)
              .binds_weights()};
}

config::Dependence norm_dependence(const config::Conditions& when) {
  return {{"model.norm_groups"}, when.is("model.norm", {"group"})};
}

NormLayer::NormLayer(const config::Recipe& recipe, std::string key, Index groups)
    : key_(std::move(key)), kind_(recipe.text(key_)), groups_(groups) {}

NormLayer::NormLayer(const config::Recipe& recipe)
    : NormLayer(recipe, "model.norm", recipe.integer("model.norm_groups")) {}

Value NormLayer::operator()(const Scope& scope, Value x, Shift shift) const {
  if (kind_ == "batch") return batch_norm(scope, x, shift);
  return is_frozen() ? frozen_norm(scope, x) : grouped(scope, x);
}

Value NormLayer::silent(const Scope& scope, Value x) const {
  scope.variable("weight", {scope.channels(x)},
                 is_frozen() ? graph::Role::buffer : graph::Role::norm_scale,
                 graph::Init::constant(0));
  return (*this)(scope, x);
}

Value NormLayer::grouped(const Scope& scope, Value x) const {
  graph::Graph& graph = scope.graph();
  const Shape shape = graph.type(x).shape;
  if (shape.back() % groups_ != 0) {
    throw BadInput(
        "{} is group, but the {} channels of {}weight do not make {} groups. Change the network's "
        "width or its groups, or set {} to batch.",
        key_, shape.back(), scope.prefix(), groups_, key_);
  }
  if (graph.type(x).is_image()) return norm_of_each_image(scope, x, groups_);
  const Value pixel = reshape(graph, x, {graph.batch(), 1, 1, shape.back()});
  return reshape(graph, norm_of_each_image(scope, pixel, groups_), shape);
}

void NormLayer::fit(BackboneWeights& weights) const {
  const auto is_statistic = [](const auto& entry) {
    return entry.first.ends_with(".running_mean") || entry.first.ends_with(".running_var");
  };
  if (kind_ != "group" || std::erase_if(weights.tensors, is_statistic) == 0) return;
  weights.mismatch = "the model has group norms, and they have batch norms. Set model.norm=batch";
  weights.notes.emplace_back(
      "Each group norm starts with the scale and shift of the batch norm that it replaces.");
}

Value instance_norm(const Scope& scope, Value x) {
  return norm_of_each_image(scope, x, scope.channels(x));
}

}  // namespace lockstep::nn
