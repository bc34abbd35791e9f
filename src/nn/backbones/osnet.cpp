// OSNet (Zhou et al., 2019), with the module names that its authors and fast-reid share.

#include <algorithm>
#include <array>

#include "lockstep/base/error.hpp"
#include "lockstep/nn/norm_layer.hpp"

#include "nn/backbones/tensor_names.hpp"

namespace lockstep::nn {
namespace {

struct OsNetDesign {
  std::string_view name;
  /// The stem's channels.
  Index width;
};

constexpr OsNetDesign kOsNets[]{
    {"osnet_x1_0", 64}, {"osnet_x0_75", 48}, {"osnet_x0_5", 32}, {"osnet_x0_25", 16}};
/// Each stage's channels, in stems.
constexpr std::array<Index, 3> kOsNetStages{4, 6, 8};
constexpr Index kOsNetBlocks = 2;

class OsNet final : public Backbone {
 public:
  explicit OsNet(const config::Recipe& recipe)
      : width_(
            std::ranges::find(kOsNets, recipe.text("model.backbone"), &OsNetDesign::name)->width),
        ibn_(recipe.flag("model.ibn")),
        norm_(recipe) {}

  /// The strides are 4, 8 and 16.
  std::vector<FeatureMap> build(const Scope& scope, Value images) const override {
    graph::Graph& graph = scope.graph();
    if (const Shape shape = graph.type(images).shape; std::min(shape[1], shape[2]) < 16) {
      throw BadInput("OSNet needs images of at least 16 pixels a side");
    }
    Index depth = std::ssize(kOsNetStages) * kOsNetBlocks + 1;
    Value x = stem(scope.below(depth) / "conv1", images);
    std::vector<FeatureMap> maps;
    for (Index stage = 0; stage < std::ssize(kOsNetStages); ++stage) {
      const Scope blocks = scope / ("conv" + std::to_string(stage + 2));
      const Index width = width_ * kOsNetStages[stage];
      for (Index i = 0; i < kOsNetBlocks; ++i) {
        x = block(blocks.below(--depth) / i, x, width, ibn_ && stage == 0);
      }
      const bool last = stage + 1 == std::ssize(kOsNetStages);
      const Scope end = last ? scope / "conv5" : blocks / kOsNetBlocks / 0;
      x = relu(graph, pointwise(end.below(depth), x, width));
      maps.push_back({x, Index{4} << stage});
      if (!last) x = average_pool(graph, x, {});
    }
    return maps;
  }

  std::string variable_name(const std::string& given) const override {
    return given.starts_with("classifier.") ? "" : given;
  }

  BackboneWeights map_weights(NamedTensors weights) const override {
    const bool classifies = weights.contains("classifier.weight");
    BackboneWeights mapped = Backbone::map_weights(std::move(weights));
    if (classifies) mapped.mismatch = "the model would need the authors' hidden layer";
    const bool has_ibn = mapped.tensors.contains("conv2.0.IN.weight");
    if (has_ibn && !ibn_) {
      throw BadInput(
          "the weights do not fit: they have IBN layers, and the model does not. Set "
          "model.ibn=true");
    }
    if (ibn_) {
      std::erase_if(mapped.tensors, [](const auto& entry) {
        return entry.first.starts_with("conv1.bn.running_") ||
               name_holds(entry.first, ".IN.running_");
      });
    }
    if (ibn_ && !has_ibn) {
      mapped.optional = {".IN."};
      mapped.mismatch = "the model has IBN layers, and they do not. Set model.ibn=false";
      mapped.notes.emplace_back(
          "These are a plain OSNet's weights, so the blocks' instance norms start afresh. "
          "Published IBN figures do not apply.");
    }
    norm_.fit(mapped);
    return mapped;
  }

 private:
  Value stem(const Scope& scope, Value x) const {
    x = conv(scope / "conv", x, {width_, 7, 2});
    x = ibn_ ? instance_norm(scope / "bn", x) : norm_(scope / "bn", x);
    return max_pool(scope.graph(), relu(scope.graph(), x), {.size = 3, .stride = 2, .padding = 1});
  }

  Value pointwise(const Scope& scope, Value x, Index channels) const {
    return norm_(scope / "bn", conv(scope / "conv", x, {channels}));
  }

  /// A 3x3 convolution in two factors, the depthwise one last.
  Value light(const Scope& scope, Value x) const {
    const Index channels = scope.channels(x);
    x = conv(scope / "conv1", x, {channels});
    x = conv(scope / "conv2", x, {.channels = channels, .kernel = 3, .groups = channels});
    return relu(scope.graph(), norm_(scope / "bn", x));
  }

  /// In fp32, since it is small.
  static Value gated(const Scope& scope, Value x) {
    constexpr Index kReduction = 16;
    graph::Graph& graph = scope.graph();
    const Index channels = scope.channels(x);
    Value gate = reshape(graph, global_average_pool(graph, x), {graph.batch(), 1, 1, channels});
    gate = conv(scope / "fc1", gate, {.channels = channels / kReduction, .bias = true});
    gate = conv(scope / "fc2", relu(graph, gate), {.channels = channels, .bias = true});
    return scale_channels(graph, x, activate(graph, gate, Activation::sigmoid));
  }

  /// Four streams, one to four layers long, share one gate.
  Value block(const Scope& scope, Value x, Index channels, bool ibn) const {
    graph::Graph& graph = scope.graph();
    const Value narrow = relu(graph, pointwise(scope / "conv1", x, channels / 4));
    Value sum = gated(scope / "gate", light(scope / "conv2a", narrow));
    for (Index length = 2; const char* stream : {"conv2b", "conv2c", "conv2d"}) {
      Value y = narrow;
      for (Index i = 0; i < length; ++i) y = light(scope / stream / i, y);
      sum = add(graph, sum, gated(scope / "gate", y));
      ++length;
    }
    const Value wide = pointwise(scope / "conv3", sum, channels);
    if (scope.channels(x) != channels) x = pointwise(scope / "downsample", x, channels);
    x = add(graph, wide, x);
    return relu(graph, ibn ? instance_norm(scope / "IN", x) : x);
  }

  Index width_;
  bool ibn_;
  NormLayer norm_;
};

std::vector<config::Dependence> osnet_dependences(const config::Conditions& when) {
  return {norm_dependence(when)};
}

}  // namespace

BackboneKind osnet_kind() {
  BackboneKind kind{
      .keys = norm_keys(),
      .make = [](const config::Recipe& recipe) { return std::make_unique<OsNet>(recipe); },
      .dependences = osnet_dependences};
  kind.keys.push_back(config::flag("model.ibn", "false",
                                   "Instance norms in the stem and after the first two blocks."));
  for (const OsNetDesign& design : kOsNets) kind.names.emplace_back(design.name);
  return kind;
}

}  // namespace lockstep::nn
