#include "tasks/detect/ppyolo/model.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "lockstep/nn/used_maps.hpp"
#include "lockstep/tasks/detect/ppyolo/norm_modules.hpp"
#include "lockstep/tasks/model_keys.hpp"
#include "lockstep/tasks/pretrained.hpp"

#include "tasks/detect/ppyolo/legacy_names.hpp"

namespace lockstep::tasks::detect::ppyolo {
namespace {

using graph::Init;
using graph::Value;

constexpr const char* kBackbone = "backbone.";

Value head(const nn::Scope& scope, Value x, Index anchors, const Model& model) {
  const Index each = 5 + model.classes;
  const Index leading = model.iou_aware ? anchors : 0;
  Init start = Init::constant(0);
  start.pattern.resize(leading + anchors * each);
  for (Index anchor = 0; anchor < anchors; ++anchor) {
    start.pattern[leading + anchor * each + 4] =
        static_cast<float>(std::log(model.object_prior / (1 - model.object_prior)));
  }
  const Index channels = std::ssize(start.pattern);
  const Value y = conv(scope, x, {.channels = channels, .init = nn::ConvInit::he_fan_in});
  return add_bias(scope.graph(), y, scope.variable("bias", {channels}, graph::Role::bias, start));
}

}  // namespace

std::unique_ptr<nn::Backbone> backbone_of(const config::Recipe& recipe) {
  const double factor = recipe.number("model.width");
  const std::string& origin = recipe.origin("model.width");
  config::Settings instead{{"model.width", {}, origin}};
  if (recipe.has("model.scale")) {
    const double scale = factor * recipe.number("model.scale");
    instead.push_back({"model.scale", {{fmt::format("{}", scale)}}, origin});
  } else if (factor != 1) {
    // Even, as a stem may halve it.
    instead.front().value = {{std::to_string(2 * std::max<Index>(1, std::lround(32 * factor)))}};
  }
  return nn::make_backbone(recipe, instead);
}

std::vector<std::string> norm_modules(const std::string& backbone) {
  constexpr std::string_view kLeaf = "running_mean";
  graph::Variables variables;
  graph::Graph graph(variables, {1, 1}, graph::Phase::evaluation);
  const config::Recipe recipe = make_recipe(config::shared_keys(), {},
                                            {config::parse_override("task=detect"),
                                             config::parse_override("model.backbone=" + backbone)});
  backbone_of(recipe)->build(nn::Scope(graph, kBackbone),
                             graph.input("images", {DType::f32, {1, 32, 32, 3}}));
  std::vector<std::string> modules;
  for (const graph::Variable& variable : variables.all()) {
    const std::string& name = variable.name;
    if (name.ends_with(kLeaf)) modules.push_back(name.substr(0, name.size() - kLeaf.size()));
  }
  return modules;
}

std::vector<Anchor> Model::anchors_at(data::ImageSize size) const {
  std::vector<Anchor> fractions = anchors;
  for (Anchor& anchor : fractions) {
    anchor.width /= static_cast<float>(size.width);
    anchor.height /= static_cast<float>(size.height);
  }
  return fractions;
}

std::vector<YoloLevel> build_levels(graph::Graph& graph, Value images, const Model& model) {
  const std::vector<Value> features = nn::maps_at_strides(
      *model.backbone, nn::Scope(graph, kBackbone), images, model.strides, *model.recipe);
  const std::vector<Value> tips = neck(nn::Scope(graph, "neck."), features, model.neck);

  const Shape shape = graph.type(images).shape;
  const std::vector<Anchor> anchors = model.anchors_at({shape[1], shape[2]});
  const nn::Scope heads(graph, "yolo_head.yolo_output.");
  std::vector<YoloLevel> levels;
  for (Index i = 0; i < std::ssize(tips); ++i) {
    YoloLevel& level = levels.emplace_back(
        YoloLevel{.logits = head(heads / i, tips[i], std::ssize(model.masks[i]), model),
                  .scale_xy = model.grid_scale,
                  .iou_aware = model.iou_aware});
    for (const Index anchor : model.masks[i]) level.anchors.push_back(anchors[anchor]);
  }
  return levels;
}

Pretrained map_weights(NamedTensors weights, const Model& model) {
  bool legacy = false;
  bool from_paddle = false;
  weights = renamed(std::move(weights), [&](const std::string& given) {
    const std::optional<std::string> modern =
        from_legacy(given, model.neck.coordinates.has_value());
    legacy = legacy || modern;
    from_paddle = from_paddle || given.ends_with("._variance");
    return modern.value_or(given);
  });
  Pretrained result = map_model_weights(std::move(weights), *model.backbone, kBackbone,
                                        {"neck.", "yolo_head."}, "yolo_head.");
  if (!result.only_backbone && model.neck.coordinates && (legacy || from_paddle)) {
    result.structure["model.neck.coordinates"] = legacy ? "symmetric" : "paddle";
  }
  return result;
}

}  // namespace lockstep::tasks::detect::ppyolo
