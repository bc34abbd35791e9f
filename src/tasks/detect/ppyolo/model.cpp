#include "tasks/detect/ppyolo/model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "lockstep/nn/backbones.hpp"
#include "lockstep/nn/resnet.hpp"
#include "lockstep/tasks/pretrained.hpp"

#include "tasks/detect/ppyolo/legacy_names.hpp"

namespace lockstep::tasks::detect::ppyolo {
namespace {

using graph::Init;
using graph::Value;

constexpr const char* kBackbone = "backbone.";

bool is_mobilenet(const Backbone& backbone) {
  return backbone.name.starts_with("mobilenet");
}

/// Of a ResNet's first stage; even, as its stem halves it.
Index resnet_width(const Backbone& backbone) {
  return 2 * std::max<Index>(1, std::lround(32 * backbone.width));
}

nn::ResNetVdOptions resnet_vd_options(const Backbone& backbone) {
  return {.depth = std::stol(backbone.name.substr(std::string_view("resnet").size())),
          .deformable = backbone.deformable,
          .width = resnet_width(backbone)};
}

nn::MobileNetV3Options mobilenet_options(const Backbone& backbone) {
  return {.large = backbone.name.ends_with("large"), .scale = backbone.width};
}

nn::FeatureMaps feature_maps(graph::Graph& graph, Value images, const Backbone& backbone) {
  const nn::Scope scope(graph, kBackbone);
  if (is_mobilenet(backbone)) return mobilenet_v3(scope, images, mobilenet_options(backbone));
  if (backbone.is_resnet_vd()) return resnet_vd(scope, images, resnet_vd_options(backbone));
  const std::vector<Value> maps =
      resnet_stages(scope, images, {.name = backbone.name, .width = resnet_width(backbone)});
  return {maps.at(0), maps.at(1), maps.at(2), maps.at(3)};
}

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
  const Value y = conv_layer(scope, x, {.channels = channels, .init = nn::ConvInit::he_fan_in});
  return add_bias(scope.graph(), y, scope.variable("bias", {channels}, graph::Role::bias, start));
}

/// Both without "backbone.".
std::string backbone_tensor(const std::string& given, const Backbone& backbone) {
  if (is_mobilenet(backbone)) return mobilenet_v3_name(given, mobilenet_options(backbone));
  if (backbone.is_resnet_vd()) return resnet_vd_name(given, resnet_vd_options(backbone));
  return given.starts_with("fc.") ? "" : nn::with_pytorch_leaf(given);
}

bool is_beyond_backbone(const std::string& name) {
  return name.starts_with("neck.") || name.starts_with("yolo_head.");
}

}  // namespace

std::vector<std::string> backbone_names() {
  return {"resnet50_vd",  "resnet18_vd",        "resnet34_vd",        "resnet101_vd",
          "resnet152_vd", "mobilenet_v3_large", "mobilenet_v3_small", "resnet18",
          "resnet34",     "resnet50",           "resnet101"};
}

std::vector<std::string> norm_modules(const Backbone& backbone) {
  constexpr std::string_view kLeaf = "running_mean";
  graph::Variables variables;
  graph::Graph graph(variables, {1, 1}, graph::Phase::evaluation);
  feature_maps(graph, graph.input("images", {DType::f32, {1, 32, 32, 3}}), backbone);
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
  const nn::FeatureMaps maps = feature_maps(graph, images, model.backbone);
  std::vector<Value> features;
  features.reserve(model.strides.size());
  for (const Index stride : model.strides) {
    features.push_back(maps.at(std::countr_zero(static_cast<std::uint64_t>(stride / 4))));
  }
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
  bool whole = false;
  bool legacy = false;
  bool from_paddle = false;
  Pretrained result;
  result.tensors = renamed(std::move(weights), [&](const std::string& given) -> std::string {
    const std::optional<std::string> modern =
        from_legacy(given, model.neck.coordinates.has_value());
    legacy = legacy || modern;
    from_paddle = from_paddle || given.ends_with("._variance");
    std::string name = modern.value_or(given);
    if (is_beyond_backbone(name)) {
      whole = true;
      return nn::with_pytorch_leaf(name);
    }
    if (name.starts_with(kBackbone)) name.erase(0, std::string_view(kBackbone).size());
    if (!name.empty()) name = backbone_tensor(name, model.backbone);
    return name.empty() ? "" : kBackbone + name;
  });
  if (model.backbone.is_resnet_vd() && nn::add_identity_projection(result.tensors, kBackbone)) {
    result.notes.emplace_back("The file's first block has no projection, so ours starts as none.");
  }
  if (whole && model.neck.coordinates && (legacy || from_paddle)) {
    result.structure["model.neck.coordinates"] = legacy ? "symmetric" : "paddle";
  }
  result.optional = [whole](const std::string& name) {
    return name.starts_with("yolo_head.") || name.find(".conv_offset.") != std::string::npos ||
           (!whole && is_beyond_backbone(name));
  };
  return result;
}

}  // namespace lockstep::tasks::detect::ppyolo
