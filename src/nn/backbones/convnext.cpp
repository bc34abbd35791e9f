// ConvNeXt, with timm's module names.

#include <algorithm>
#include <array>
#include <numeric>

#include "lockstep/base/error.hpp"
#include "lockstep/nn/backbone.hpp"

#include "nn/backbones/branch_layers.hpp"
#include "nn/backbones/keys.hpp"
#include "nn/backbones/tensor_names.hpp"

namespace lockstep::nn {
namespace {

struct ConvNextDesign {
  std::string_view name;
  Index width;
  std::array<Index, 4> blocks;
  /// timm keeps the perceptrons of its own small models as 1x1 convolutions.
  bool filters = false;
};

constexpr ConvNextDesign kConvNexts[]{
    {"convnext_atto", 40, {2, 2, 6, 2}, true}, {"convnext_femto", 48, {2, 2, 6, 2}, true},
    {"convnext_pico", 64, {2, 2, 6, 2}, true}, {"convnext_nano", 80, {2, 2, 8, 2}, true},
    {"convnext_tiny", 96, {3, 3, 9, 3}},       {"convnext_small", 96, {3, 3, 27, 3}},
    {"convnext_base", 128, {3, 3, 27, 3}},     {"convnext_large", 192, {3, 3, 27, 3}},
};
constexpr float kConvNextEpsilon = 1e-6F;
/// For layer-wise decay, the authors count up to this many blocks of a stage as one layer.
constexpr Index kBlocksInLayer = 3;

/// Transformers' names, in the order in which they are applied.
constexpr Ending kConvNextNames[]{
    {"embeddings.patch_embeddings.", "stem.0."},
    {"embeddings.layernorm.", "stem.1."},
    {"encoder.", ""},
    {"downsampling_layer.", "downsample."},
    {".layers.", ".blocks."},
    {"dwconv.", "conv_dw."},
    {".layernorm.", ".norm."},
    {"layernorm.", "head.norm."},
    {"pwconv", "mlp.fc"},
    {"layer_scale_parameter", "gamma"},
};

class ConvNext final : public Backbone {
 public:
  explicit ConvNext(const config::Recipe& recipe)
      : design_(design_of(recipe)),
        drop_(recipe, std::accumulate(design_.blocks.begin(), design_.blocks.end(), Index{0})) {}

  std::vector<FeatureMap> build(const Scope& scope, Value images) const override {
    graph::Graph& graph = scope.graph();
    std::vector<FeatureMap> maps = stages(scope, images);
    // No map needs the last norm, but published weights have it, so the model must know its name.
    final_norm(scope, maps.back().value);
    for (FeatureMap& map : maps) map.value = cast(graph, map.value, graph.type(images).dtype);
    return maps;
  }

  Value embed(const Scope& scope, Value images) const override {
    return final_norm(scope, stages(scope, images).back().value);
  }

  std::vector<std::string> classifier_names() const override { return {"head.fc", "classifier"}; }

  std::string variable_name(const std::string& given) const override {
    NameReader reader(given);
    reader.take("convnext.");
    std::string name = reader.rest();
    for (const auto& [theirs, ours] : kConvNextNames) replace_in_name(name, theirs, ours);
    return name;
  }

  BackboneWeights map_weights(NamedTensors weights) const override {
    BackboneWeights mapped = Backbone::map_weights(std::move(weights));
    // A model that reads only the maps has none.
    mapped.optional = {"head.norm."};
    for (auto& [name, tensor] : mapped.tensors) {
      if (!name_holds(name, ".mlp.") || tensor.shape.size() < 2) continue;
      Shape shape{tensor.shape[0], tensor.shape[1]};
      if (design_.filters) shape.resize(4, 1);
      if (element_count(shape) == element_count(tensor.shape)) tensor.shape = shape;
    }
    return mapped;
  }

 private:
  static ConvNextDesign design_of(const config::Recipe& recipe) {
    ConvNextDesign design =
        *std::ranges::find(kConvNexts, recipe.text("model.backbone"), &ConvNextDesign::name);
    design.width = integer_or(recipe, "model.width", design.width);
    if (recipe.has("model.blocks")) {
      std::ranges::copy(recipe.integers("model.blocks"), design.blocks.begin());
    }
    return design;
  }

  static Value final_norm(const Scope& scope, Value map) {
    return layer_norm(scope / "head" / "norm", global_average_pool(scope.graph(), map),
                      kConvNextEpsilon, DType::f32);
  }

  /// Each output pixel has a patch of its own.
  static Value patches(const Scope& scope, Value x, Index channels, Index side) {
    graph::Graph& graph = scope.graph();
    const Shape shape = graph.type(x).shape;
    if (std::min(shape[1], shape[2]) < side) {
      throw BadInput("ConvNeXt needs images of at least 32 pixels a side");
    }
    return cast(graph, conv(scope, x, {channels, side, side, 1, 0, true, ConvInit::timm}),
                DType::f32);
  }

  /// In fp32.
  std::vector<FeatureMap> stages(const Scope& scope, Value images) const {
    Index above = 0;
    for (const Index blocks : design_.blocks) above += ceil_div(blocks, kBlocksInLayer);
    const Scope stem = scope.below(above + 1) / "stem";
    Value x = layer_norm(stem / 1, patches(stem / 0, images, design_.width, 4), kConvNextEpsilon,
                         DType::f32);
    std::vector<FeatureMap> maps;
    Index depth = 0;
    for (Index stage = 0; stage < std::ssize(design_.blocks); ++stage) {
      if (stage > 0) {
        const Scope down = scope.below(above) / "stages" / stage / "downsample";
        x = patches(down / 1, layer_norm(down / 0, x, kConvNextEpsilon), design_.width << stage, 2);
      }
      for (Index i = 0; i < design_.blocks[stage]; ++i) {
        const Scope own = scope.below(above - i / kBlocksInLayer) / "stages" / stage / "blocks" / i;
        x = block(own, x, depth++);
      }
      above -= ceil_div(design_.blocks[stage], kBlocksInLayer);
      maps.push_back({x, Index{4} << stage});
    }
    return maps;
  }

  Value block(const Scope& scope, Value x, Index depth) const {
    graph::Graph& graph = scope.graph();
    const Index channels = scope.channels(x);
    const Value spread =
        conv(scope / "conv_dw", cast(graph, x, graph.variables().activation_dtype()),
             {.channels = channels,
              .kernel = 7,
              .groups = channels,
              .bias = true,
              .init = ConvInit::timm});
    graph::Branch branch =
        perceptron(scope / "mlp", layer_norm(scope / "norm", spread, kConvNextEpsilon),
                   4 * channels, design_.filters);
    branch.scale = layer_scale(scope, channels, 1e-6);
    branch.drop = drop_.of(scope, depth);
    return add_branch(graph, x, branch);
  }

  ConvNextDesign design_;
  StochasticDepth drop_;
};

}  // namespace

BackboneKind convnext_kind() {
  BackboneKind kind{
      .keys = {config::integer("model.width", config::kOptional,
                               "The first stage's channels, if not the published number.")
                   .between(2, 1024),
               config::integers("model.blocks", config::kOptional,
                                "The blocks of each stage, if not the published numbers.")
                   .of_length(4)
                   .between(1, 64),
               drop_path_key()},
      .make = [](const config::Recipe& recipe) { return std::make_unique<ConvNext>(recipe); }};
  for (const ConvNextDesign& design : kConvNexts) kind.names.emplace_back(design.name);
  return kind;
}

}  // namespace lockstep::nn
