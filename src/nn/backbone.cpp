#include "lockstep/nn/backbone.hpp"

#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"

namespace lockstep::nn {

// Each is defined by a file in backbones/.
BackboneKind resnet_kind();
BackboneKind resnet_vd_kind();
BackboneKind resnest_kind();
BackboneKind osnet_kind();
BackboneKind mobilenet_v3_kind();
BackboneKind vit_kind();
BackboneKind convnext_kind();

namespace {

constexpr const char* kBackboneKey = "model.backbone";

std::vector<BackboneKind> built_in_backbones() {
  return {resnet_kind(),       resnet_vd_kind(), resnest_kind(), osnet_kind(),
          mobilenet_v3_kind(), vit_kind(),       convnext_kind()};
}

std::vector<BackboneKind>& registered_backbones() {
  static std::vector<BackboneKind> all = built_in_backbones();
  return all;
}

}  // namespace

Value Backbone::embed(const Scope& scope, Value images) const {
  return global_average_pool(scope.graph(), feature_maps(*this, scope, images).back().value);
}

BackboneWeights Backbone::map_weights(NamedTensors weights) const {
  return {
      renamed(std::move(weights), [&](const std::string& name) { return variable_name(name); })};
}

void register_backbone(BackboneKind kind) {
  if (kind.names.empty() || !kind.make) throw Failure("a backbone needs `names` and `make`");
  for (const std::string& name : kind.names) {
    if (find_backbone(name) != nullptr) throw Failure("there is a backbone {} already", name);
  }
  registered_backbones().push_back(std::move(kind));
}

const std::vector<BackboneKind>& backbone_kinds() {
  return registered_backbones();
}

const BackboneKind* find_backbone(const std::string& name) {
  for (const BackboneKind& kind : backbone_kinds()) {
    if (std::ranges::count(kind.names, name) > 0) return &kind;
  }
  return nullptr;
}

bool is_outside_backbone(const std::string& name) {
  static const Index built_in = std::ssize(built_in_backbones());
  const BackboneKind* kind = find_backbone(name);
  return kind != nullptr && kind - backbone_kinds().data() >= built_in;
}

config::Key backbone_key(const std::string& fallback) {
  std::vector<std::string> names;
  for (const BackboneKind& kind : backbone_kinds()) {
    names.insert(names.end(), kind.names.begin(), kind.names.end());
  }
  return config::text(kBackboneKey, fallback, "The network under the heads, with keys of its own.")
      .one_of(names);
}

std::unique_ptr<Backbone> make_backbone(const config::Recipe& recipe,
                                        const config::Settings& instead) {
  const std::string& name = recipe.text(kBackboneKey);
  const BackboneKind* kind = find_backbone(name);
  if (kind == nullptr) throw BadInput("there is no backbone named {}", name);
  std::vector<config::Key> keys = kind->keys;
  keys.push_back(backbone_key(name));
  keys.push_back(recipe.key("seed"));

  config::Settings settings;
  for (const config::Key& key : keys) {
    if (std::ranges::count(instead, key.name, &config::Setting::key) > 0) continue;
    // This throws if the recipe was made without the backbone's keys.
    const std::string& origin = recipe.origin(key.name);
    if (!recipe.has(key.name)) continue;
    settings.push_back(config::parse_override(key.name + '=' + recipe.spelling(key.name)));
    settings.back().origin = origin;
  }
  for (const config::Setting& setting : instead) {
    if (setting.value.is_null()) continue;
    if (std::ranges::count(keys, setting.key, &config::Key::name) == 0) {
      throw BadInput("{}: the backbone {} has no {}. Leave that at its default.", setting.origin,
                     name, setting.key);
    }
    settings.push_back(setting);
  }
  return kind->make(config::Recipe(keys, settings));
}

std::vector<FeatureMap> feature_maps(const Backbone& backbone, const Scope& scope, Value images) {
  std::vector<FeatureMap> maps = backbone.build(scope, images);
  if (maps.empty()) throw Failure("the backbone built no feature map");
  if (!std::ranges::is_sorted(maps, {}, &FeatureMap::stride)) {
    throw Failure("the backbone must give its feature maps in the order of their strides");
  }
  const Index side = scope.graph().type(images).shape.at(1);
  for (const auto& [value, stride] : maps) {
    const graph::Type type = scope.graph().type(value);
    // Padding and rounding add or drop a few cells, but a wrong stride is off by a factor of 2.
    const auto fits = [side, stride = stride](Index cells) {
      return 5 * (cells + 1) * stride >= 3 * side && 3 * (cells - 2) * stride <= 5 * side;
    };
    if (type.is_image() && fits(type.shape[1])) continue;
    throw Failure("the backbone gives the stride {} to a {}, which it made of images {} high",
                  stride, to_string(type), side);
  }
  return maps;
}

Value map_at_stride(const std::vector<FeatureMap>& maps, Index stride,
                    const config::Recipe& recipe) {
  Value deepest;
  std::set<Index> strides;
  for (const FeatureMap& map : maps) {
    if (map.stride == stride) deepest = map.value;
    strides.insert(map.stride);
  }
  if (deepest) return deepest;
  throw BadInput(
      "{}: this {} model needs a feature map at stride {}, and the backbone {} has them only at "
      "{}. Choose another model.backbone, or change the keys that set those strides.",
      recipe.origin(kBackboneKey), recipe.text("task"), stride, recipe.text(kBackboneKey),
      fmt::join(strides, ", "));
}

NamedTensors renamed(NamedTensors weights,
                     const std::function<std::string(const std::string&)>& new_name) {
  NamedTensors result;
  for (auto& [given, tensor] : weights) {
    const std::string name = new_name(given);
    if (!name.empty() && !result.emplace(name, std::move(tensor)).second) {
      throw BadInput("the weights have two tensors for {}; one is {}", name, given);
    }
  }
  return result;
}

}  // namespace lockstep::nn
