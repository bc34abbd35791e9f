#include "tasks/text/network.hpp"

#include <fmt/format.h>

#include "lockstep/nn/used_maps.hpp"
#include "lockstep/tasks/pretrained.hpp"

namespace lockstep::tasks::text {
namespace {

using graph::Value;
using nn::Scope;

constexpr nn::ConvInit kInit = nn::ConvInit::he_fan_in;

/// `maps` have the strides 32, 16, 8 and 4.
Value pyramid(const Scope& scope, const std::vector<Value>& maps, const NetworkOptions& options) {
  const Index channels = options.fpn_channels;
  graph::Graph& graph = scope.graph();
  std::vector<Value> levels;
  Value coarser;
  for (Index level = 5; level >= 2; --level) {
    const Value map = maps.at(5 - level);
    Value sum =
        conv(scope / fmt::format("in{}_conv", level), map, {.channels = channels, .init = kInit});
    if (coarser) sum = add(graph, sum, upsample(graph, coarser, 2));
    coarser = sum;
    const Value smooth = conv(scope / fmt::format("p{}_conv", level), sum,
                              {.channels = channels / 4, .kernel = 3, .init = kInit});
    levels.push_back(level == 2 ? smooth : upsample(graph, smooth, Index{1} << (level - 2)));
  }
  return concatenate(graph, levels);
}

Value branch(const Scope& scope, Value x) {
  const Index channels = scope.channels(x) / 4;
  x = conv(scope / "conv1", x, {.channels = channels, .kernel = 3, .init = kInit});
  x = relu(scope.graph(), batch_norm(scope / "conv_bn1", x));
  x = transposed_conv(scope / "conv2", x, channels, 2, kInit);
  x = relu(scope.graph(), batch_norm(scope / "conv_bn2", x));
  return transposed_conv(scope / "conv3", x, 1, 2, kInit);
}

}  // namespace

Logits dbnet(graph::Graph& graph, Value images, const NetworkOptions& options) {
  const Scope model(graph);
  const std::vector<Value> maps = nn::maps_at_strides(*options.backbone, model / "backbone", images,
                                                      {32, 16, 8, 4}, *options.recipe);
  const Value fused = pyramid(model / "neck", maps, options);
  const Value probability = branch(model / "head" / "binarize", fused);
  return {probability, branch(model / "head" / "thresh", fused)};
}

Pretrained map_weights(NamedTensors weights, const NetworkOptions& options) {
  return map_model_weights(std::move(weights), *options.backbone, "backbone.", {"neck.", "head."});
}

}  // namespace lockstep::tasks::text
