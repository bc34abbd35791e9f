#include <algorithm>
#include <cmath>
#include <span>

#include "lockstep/base/error.hpp"
#include "lockstep/nn/backbones.hpp"

#include "nn/tensor_names.hpp"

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

std::span<const MobileBlock> mobile_blocks_of(const MobileNetV3Options& options) {
  if (options.large) return kLarge;
  return kSmall;
}

/// The one after the last block is the last convolution.
std::string mobile_block_name(Index block) {
  return "conv" + std::to_string(block + 2);
}

/// In fp32, since it is small.
Value squeeze_excite(const Scope& scope, Value x) {
  graph::Graph& graph = scope.graph();
  const Index channels = scope.channels(x);
  Value gate = reshape(graph, global_average_pool(graph, x), {graph.batch(), 1, 1, channels});
  ConvLayer layer{.channels = channels / 4, .bias = true, .init = ConvInit::he_fan_in};
  gate = relu(graph, conv_layer(scope / "conv1", gate, layer));
  layer.channels = channels;
  gate = activate(graph, conv_layer(scope / "conv2", gate, layer), Activation::hard_sigmoid);
  return scale_channels(graph, x, gate);
}

class MobileNetBuilder {
 public:
  explicit MobileNetBuilder(const MobileNetV3Options& options) : options_(options) {}

  /// The nearest multiple of 8, or the next if that would lose over a tenth.
  Index scaled(Index channels) const {
    const double exact = options_.scale * static_cast<double>(channels);
    const Index nearest = std::max<Index>(8, std::lround(exact / 8) * 8);
    return static_cast<double>(nearest) < 0.9 * exact ? nearest + 8 : nearest;
  }

  Value layer(const Scope& scope, Value x, ConvLayer conv, Activation activation) const {
    conv.init = ConvInit::he_fan_in;
    return conv_norm(scope, x, conv, activation, {"bn", options_.norm});
  }

  Value block(const Scope& scope, Value x, const MobileBlock& design) const {
    const Index wide = scaled(design.expanded);
    Value y = layer(scope / "expand_conv", x, {wide}, design.activation);
    y = layer(scope / "bottleneck_conv", y, {wide, design.kernel, design.stride, wide},
              design.activation);
    if (design.excited && options_.squeeze_excite) y = squeeze_excite(scope / "mid_se", y);
    y = layer(scope / "linear_conv", y, {scaled(design.channels)}, Activation::linear);
    const bool residual = design.stride == 1 && scope.channels(x) == scope.channels(y);
    return residual ? add(scope.graph(), y, x) : y;
  }

 private:
  MobileNetV3Options options_;
};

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

}  // namespace

FeatureMaps mobilenet_v3(const Scope& scope, Value images, const MobileNetV3Options& options) {
  if (!std::isfinite(options.scale) || options.scale <= 0) {
    throw BadInput("MobileNetV3's scale is {}; use a positive one, such as 0.5", options.scale);
  }
  const MobileNetBuilder builder(options);
  const std::span<const MobileBlock> blocks = mobile_blocks_of(options);
  Value x = builder.layer(scope / "conv1", images, {builder.scaled(kStemChannels), 3, 2}, kSwish);
  FeatureMaps maps;
  Index level = -1;
  for (Index i = 0; i < std::ssize(blocks); ++i) {
    x = builder.block(scope / mobile_block_name(i), x, blocks[i]);
    if (blocks[i].stride == 2) ++level;
    if (level >= 0) maps[level] = x;
  }
  if (options.last_conv) {
    maps.back() = builder.layer(scope / mobile_block_name(std::ssize(blocks)), x,
                                {builder.scaled(blocks.back().expanded)}, kSwish);
  }
  return maps;
}

std::string mobilenet_v3_name(const std::string& given, const MobileNetV3Options& options) {
  const std::span<const MobileBlock> blocks = mobile_blocks_of(options);
  const std::string name =
      mobile_from_pytorchocr(NameReader(given), blocks).value_or(with_pytorch_leaf(given));
  const bool unused =
      (!options.squeeze_excite && name.find(".mid_se.") != std::string::npos) ||
      (!options.last_conv && name.starts_with(mobile_block_name(std::ssize(blocks)) + "."));
  return unused ? "" : name;
}

}  // namespace lockstep::nn
