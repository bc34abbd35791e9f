// MobileNetV3, with PaddleDetection's module names: the stem is "conv1", and the blocks follow from
// "conv2".

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include <fmt/format.h>

#include "lockstep/nn/backbone.hpp"

#include "nn/backbones/keys.hpp"
#include "nn/backbones/tensor_names.hpp"

namespace lockstep::nn {
namespace {

/// An inverted residual, at a scale of 1.
struct MobileBlock {
  Index kernel;
  Index expanded;
  Index channels;
  Index stride;
  Activation activation;
  bool excited = false;
};

constexpr Activation kRelu = Activation::relu;
constexpr Activation kSwish = Activation::hard_swish;
constexpr Index kStemChannels = 16;

/// Tables 1 and 2 of Howard et al., "Searching for MobileNetV3".
constexpr MobileBlock kLarge[]{
    {3, 16, 16, 1, kRelu},          {3, 64, 24, 2, kRelu},          {3, 72, 24, 1, kRelu},
    {5, 72, 40, 2, kRelu, true},    {5, 120, 40, 1, kRelu, true},   {5, 120, 40, 1, kRelu, true},
    {3, 240, 80, 2, kSwish},        {3, 200, 80, 1, kSwish},        {3, 184, 80, 1, kSwish},
    {3, 184, 80, 1, kSwish},        {3, 480, 112, 1, kSwish, true}, {3, 672, 112, 1, kSwish, true},
    {5, 672, 160, 2, kSwish, true}, {5, 960, 160, 1, kSwish, true}, {5, 960, 160, 1, kSwish, true},
};
constexpr MobileBlock kSmall[]{
    {3, 16, 16, 2, kRelu, true},   {3, 72, 24, 2, kRelu},         {3, 88, 24, 1, kRelu},
    {5, 96, 40, 2, kSwish, true},  {5, 240, 40, 1, kSwish, true}, {5, 240, 40, 1, kSwish, true},
    {5, 120, 48, 1, kSwish, true}, {5, 144, 48, 1, kSwish, true}, {5, 288, 96, 2, kSwish, true},
    {5, 576, 96, 1, kSwish, true}, {5, 576, 96, 1, kSwish, true},
};

/// The number after the last block's names the last convolution.
std::string mobile_block_name(Index block) {
  return "conv" + std::to_string(block + 2);
}

/// In fp32, since it is small.
Value squeeze_excite(const Scope& scope, Value x) {
  graph::Graph& graph = scope.graph();
  const Index channels = scope.channels(x);
  Value gate = reshape(graph, global_average_pool(graph, x), {graph.batch(), 1, 1, channels});
  Conv layer{.channels = channels / 4, .bias = true, .init = ConvInit::he_fan_in};
  gate = relu(graph, conv(scope / "conv1", gate, layer));
  layer.channels = channels;
  gate = activate(graph, conv(scope / "conv2", gate, layer), Activation::hard_sigmoid);
  return scale_channels(graph, x, gate);
}

/// PytorchOCR numbers blocks within stages, and starts a stage at each stride after block 2.
std::optional<std::string> mobile_from_pytorchocr(NameReader name,
                                                  std::span<const MobileBlock> blocks) {
  const auto stage = name.take_numbered("stages.");
  const auto within = name.take_numbered("");
  std::vector<Index> starts{0};
  for (Index i = 3; i < std::ssize(blocks); ++i) {
    if (blocks[i].stride == 2) starts.push_back(i);
  }
  if (!stage || !within || *stage >= std::ssize(starts)) return std::nullopt;
  const std::string block = mobile_block_name(starts[*stage] + *within) + ".";
  for (const auto& [theirs, ours] : {std::pair{"conv0.", "expand_conv."},
                                     {"conv1.", "bottleneck_conv."},
                                     {"conv2.", "linear_conv."},
                                     {"se.", "mid_se."}}) {
    if (name.take(theirs)) return block + ours + name.rest();
  }
  return block + name.rest();
}

/// As in "conv2_expand_weights" and "conv2_expand_bn_mean".
std::optional<std::string> mobile_from_static_graph(std::string name) {
  constexpr std::array<Ending, 9> kLeaves{{{"_se_1_weights", "mid_se.conv1.weight"},
                                           {"_se_1_offset", "mid_se.conv1.bias"},
                                           {"_se_2_weights", "mid_se.conv2.weight"},
                                           {"_se_2_offset", "mid_se.conv2.bias"},
                                           {"_weights", "conv.weight"},
                                           {"_bn_scale", "bn.weight"},
                                           {"_bn_offset", "bn.bias"},
                                           {"_bn_mean", "bn.running_mean"},
                                           {"_bn_variance", "bn.running_var"}}};
  constexpr std::array<Ending, 3> kLayers{{{"_expand", "expand_conv."},
                                           {"_depthwise", "bottleneck_conv."},
                                           {"_linear", "linear_conv."}}};
  const auto leaf = cut_ending(name, kLeaves);
  const std::string layer = cut_ending(name, kLayers).value_or("");
  if (!leaf || !name.starts_with("conv") || name.find('_') != std::string::npos) return {};
  return fmt::format("{}.{}{}", name, layer, *leaf);
}

/// In PytorchOCR's later branch the gate of squeeze-excite has a slope of 1/6, and ours has 1/5.
void fit_gates(NamedTensors& weights) {
  for (auto& [name, tensor] : weights) {
    if (!name_holds(name, "stages.") || !name_holds(name, ".mid_se.conv2.")) continue;
    std::vector<float> values = tensor.to_floats();
    for (float& value : values) value *= 5.0F / 6;
    tensor = Tensor::from_floats(tensor.shape, values);
  }
}

class MobileNetV3 final : public Backbone {
 public:
  explicit MobileNetV3(const config::Recipe& recipe)
      : blocks_(kSmall),
        scale_(recipe.number("model.scale")),
        last_stride_(recipe.integer("model.last_stride")),
        squeeze_excite_(recipe.flag("model.squeeze_excite")),
        last_conv_(recipe.flag("model.last_conv")) {
    if (recipe.text("model.backbone").ends_with("large")) blocks_ = kLarge;
  }

  /// The maps are the last of each stage: those of "conv4", "conv7", "conv13" and "conv16" in the
  /// large network.
  std::vector<FeatureMap> build(const Scope& scope, Value images) const override {
    constexpr std::size_t kLastStage = 3;
    const Index depth = std::ssize(blocks_);
    Value x =
        layer(scope.below(depth + 1) / "conv1", images, {scaled(kStemChannels), 3, 2}, kSwish);
    std::vector<FeatureMap> maps;
    Index total_stride = 2;
    for (Index i = 0; i < std::ssize(blocks_); ++i) {
      const bool opens_stage = blocks_[i].stride == 2;
      const Index stride =
          opens_stage && maps.size() == kLastStage ? last_stride_ : blocks_[i].stride;
      x = block(scope.below(depth - i) / mobile_block_name(i), x, blocks_[i], stride);
      total_stride *= stride;
      if (opens_stage) maps.emplace_back();
      if (!maps.empty()) maps.back() = {x, total_stride};
    }
    if (last_conv_) {
      maps.back().value =
          layer(scope.below(1) / last_conv_name(), x, {scaled(blocks_.back().expanded)}, kSwish);
    }
    return maps;
  }

  /// Knows the names of PaddleDetection and of PytorchOCR.
  std::string variable_name(const std::string& given) const override {
    if (given.starts_with("fc_")) return "";
    std::string name = given.starts_with("conv.") ? "conv1" + given.substr(4) : given;
    const auto ours = is_static_graph_name(name)
                          ? mobile_from_static_graph(name)
                          : mobile_from_pytorchocr(NameReader(name), blocks_);
    name = ours.value_or(name);
    const bool unused = (!squeeze_excite_ && name_holds(name, ".mid_se.")) ||
                        (!last_conv_ && name.starts_with(last_conv_name() + "."));
    return unused ? "" : name;
  }

  BackboneWeights map_weights(NamedTensors weights) const override {
    const auto any_holds = [](const NamedTensors& tensors, const std::string& part) {
      return std::ranges::any_of(tensors,
                                 [&](const auto& entry) { return name_holds(entry.first, part); });
    };
    const bool gated = any_holds(weights, "se.conv1.") || any_holds(weights, "_se_1_");
    fit_gates(weights);
    BackboneWeights mapped = Backbone::map_weights(std::move(weights));
    // A detector's backbone ends before that layer.
    if (const std::string last = last_conv_name() + ".";
        last_conv_ && !any_holds(mapped.tensors, last)) {
      mapped.optional.push_back(last);
      mapped.mismatch =
          "the model has a last convolution, and they do not. Set model.last_conv to false";
    }
    if (gated && !squeeze_excite_) {
      mapped.mismatch = "they have squeeze-excite layers. Set model.squeeze_excite to true";
    }
    return mapped;
  }

 private:
  std::string last_conv_name() const { return mobile_block_name(std::ssize(blocks_)); }

  /// The nearest multiple of 8, or the next if that would lose over a tenth.
  Index scaled(Index channels) const {
    const double exact = scale_ * static_cast<double>(channels);
    const Index nearest = std::max<Index>(8, std::lround(exact / 8) * 8);
    return static_cast<double>(nearest) < 0.9 * exact ? nearest + 8 : nearest;
  }

  static Value layer(const Scope& scope, Value x, Conv convolution, Activation activation) {
    convolution.init = ConvInit::he_fan_in;
    return conv_norm(scope, x, convolution, activation, {"bn"});
  }

  Value block(const Scope& scope, Value x, const MobileBlock& design, Index stride) const {
    const Index wide = scaled(design.expanded);
    Value y = layer(scope / "expand_conv", x, {wide}, design.activation);
    y = layer(scope / "bottleneck_conv", y, {wide, design.kernel, stride, wide}, design.activation);
    if (design.excited && squeeze_excite_) y = squeeze_excite(scope / "mid_se", y);
    y = layer(scope / "linear_conv", y, {scaled(design.channels)}, Activation::linear);
    const bool residual = design.stride == 1 && scope.channels(x) == scope.channels(y);
    return residual ? add(scope.graph(), y, x) : y;
  }

  std::span<const MobileBlock> blocks_;
  double scale_;
  Index last_stride_;
  bool squeeze_excite_;
  bool last_conv_;
};

}  // namespace

BackboneKind mobilenet_v3_kind() {
  using config::flag;
  return {
      .names = {"mobilenet_v3_large", "mobilenet_v3_small"},
      .keys = {config::number("model.scale", "1", "Multiplies every width.").above(0).at_most(8),
               last_stride_key(),
               flag("model.squeeze_excite", "true", "The published squeeze-excite gates."),
               flag("model.last_conv", "true", "A 1x1 convolution widens the last map sixfold.")},
      .make = [](const config::Recipe& recipe) { return std::make_unique<MobileNetV3>(recipe); }};
}

}  // namespace lockstep::nn
