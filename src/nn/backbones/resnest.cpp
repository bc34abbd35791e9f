// ResNeSt (Zhang et al., 2020), with the module names that its authors, timm and fast-reid share.

#include <algorithm>
#include <numeric>

#include "lockstep/base/error.hpp"
#include "lockstep/graph/padded_pool.hpp"
#include "lockstep/nn/norm_layer.hpp"

#include "nn/backbones/keys.hpp"
#include "nn/ops/dilation.hpp"

namespace lockstep::nn {
namespace {

struct ResNeStDesign {
  std::string name;
  std::vector<Index> blocks;
  /// Whether the stem is as wide as the first stage, and not half as wide.
  bool wide_stem = false;
};

const std::vector<ResNeStDesign>& resnest_designs() {
  static const std::vector<ResNeStDesign> all{
      {"resnest14", {1, 1, 1, 1}},          {"resnest26", {2, 2, 2, 2}},
      {"resnest50", {3, 4, 6, 3}},          {"resnest101", {3, 4, 23, 3}, true},
      {"resnest200", {3, 24, 36, 3}, true}, {"resnest269", {3, 30, 48, 8}, true},
  };
  return all;
}

/// The first half of the channels plus `sign` times the second.
Value fold_halves(const Scope& scope, Value x, float sign = 1) {
  graph::Graph& graph = scope.graph();
  const Index half = scope.channels(x) / 2;
  const Value first = slice_channels(graph, x, {0, half});
  return add(graph, first, scale(graph, slice_channels(graph, x, {half, 2 * half}), sign));
}

class ResNeSt final : public Backbone {
 public:
  explicit ResNeSt(const config::Recipe& recipe)
      : design_(*std::ranges::find(resnest_designs(), recipe.text("model.backbone"),
                                   &ResNeStDesign::name)),
        width_(integer_or(recipe, "model.width", 64)),
        last_stride_(recipe.integer("model.last_stride")),
        norm_(recipe),
        identity_start_(recipe.flag("model.identity_start") && !norm_.is_frozen()) {
    if (recipe.has("model.blocks")) design_.blocks = recipe.integers("model.blocks");
    if (width_ % 2 != 0) {
      throw BadInput("{}: ResNeSt splits its channels in two, so model.width must be even.",
                     recipe.origin("model.width"));
    }
  }

  std::vector<FeatureMap> build(const Scope& scope, Value images) const override {
    Index depth = std::accumulate(design_.blocks.begin(), design_.blocks.end(), Index{1});
    Value x = stem(scope.below(depth), images);
    std::vector<FeatureMap> maps;
    Index stride = 4;
    for (Index stage = 0; stage < std::ssize(design_.blocks); ++stage) {
      for (Index i = 0; i < design_.blocks[stage]; ++i) {
        x = block(scope.below(--depth) / ("layer" + std::to_string(stage + 1)) / i, x, stage, i);
      }
      stride *= stride_of(stage);
      maps.push_back({x, stride});
    }
    return maps;
  }

  BackboneWeights map_weights(NamedTensors weights) const override {
    BackboneWeights mapped = Backbone::map_weights(std::move(weights));
    norm_.fit(mapped);
    return mapped;
  }

 private:
  Index stride_of(Index stage) const {
    if (stage == 0) return 1;
    return stage + 1 == std::ssize(design_.blocks) ? last_stride_ : 2;
  }

  Value rectified(const Scope& norm, Value x) const { return relu(norm.graph(), norm_(norm, x)); }

  Value stem(const Scope& scope, Value x) const {
    const Index width = design_.wide_stem ? width_ : width_ / 2;
    const Scope layers = scope / "conv1";
    x = rectified(layers / 1, conv(layers / 0, x, {width, 3, 2}));
    x = rectified(layers / 4, conv(layers / 3, x, {width, 3}));
    x = rectified(scope / "bn1", conv(layers / 6, x, {2 * width, 3}));
    return max_pool(scope.graph(), x, {.size = 3, .stride = 2, .padding = 1});
  }

  /// Two convolutions, each of half the input, mixed channel by channel as the image suggests.
  Value split_attention(const Scope& scope, Value x, bool dilated) const {
    constexpr Index kLeastHidden = 32;
    graph::Graph& graph = scope.graph();
    const Index width = scope.channels(x);
    if (dilated) x = separate_parities(graph, x);
    x = conv(scope / "conv", x, {.channels = 2 * width, .kernel = 3, .groups = 2});
    const Value splits = rectified(scope / "bn0", dilated ? interleave_parities(graph, x) : x);

    const auto dense = [&](const char* name, Value input, Index outputs) {
      return conv(scope / name, input, {.channels = outputs, .bias = true});
    };
    const Value means = fold_halves(scope, global_average_pool(graph, splits));
    const Value hidden = dense("fc1", reshape(graph, means, {graph.batch(), 1, 1, width}),
                               std::max(width / 2, kLeastHidden));
    // A softmax of two scores is the sigmoid of each one's lead.
    const Value lead =
        fold_halves(scope, dense("fc2", rectified(scope / "bn1", hidden), 2 * width), -1);
    const Value shares =
        activate(graph, concatenate(graph, {lead, scale(graph, lead, -1)}), Activation::sigmoid);
    return fold_halves(scope, scale_channels(graph, splits, shares));
  }

  Value block(const Scope& scope, Value x, Index stage, Index index) const {
    graph::Graph& graph = scope.graph();
    const Index width = width_ << stage;
    const Index stride = stride_of(stage);
    Value y = rectified(scope / "bn1", conv(scope / "conv1", x, {width}));
    // A stage that gives up its stride makes up for it by dilation, from its second block on.
    y = split_attention(scope / "conv2", y, stage > 0 && stride == 1 && index > 0);
    if (stage > 0 && index == 0) {
      y = padded_average_pool(graph, y, {.size = 3, .stride = stride, .padding = 1});
    }
    y = conv(scope / "conv3", y, {4 * width});
    y = identity_start_ ? norm_.silent(scope / "bn3", y) : norm_(scope / "bn3", y);
    if (index == 0) {
      if (stride > 1) x = average_pool(graph, x, {.ceil = true});
      x = norm_(scope / "downsample" / 2, conv(scope / "downsample" / 1, x, {4 * width}));
    }
    return relu(graph, add(graph, y, x));
  }

  ResNeStDesign design_;
  Index width_;
  Index last_stride_;
  NormLayer norm_;
  bool identity_start_;
};

std::vector<config::Dependence> resnest_dependences(const config::Conditions& when) {
  return {norm_dependence(when), identity_start_dependence(when)};
}

}  // namespace

BackboneKind resnest_kind() {
  BackboneKind kind{
      .keys = residual_keys(),
      .make = [](const config::Recipe& recipe) { return std::make_unique<ResNeSt>(recipe); },
      .dependences = resnest_dependences};
  std::erase_if(kind.keys, [](const config::Key& key) { return key.name == "model.deformable"; });
  kind.keys.push_back(blocks_key());
  std::ranges::move(norm_keys(), std::back_inserter(kind.keys));
  for (const ResNeStDesign& design : resnest_designs()) kind.names.push_back(design.name);
  return kind;
}

}  // namespace lockstep::nn
