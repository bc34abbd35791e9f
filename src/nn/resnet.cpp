#include "lockstep/nn/resnet.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/base/error.hpp"
#include "lockstep/nn/blocks.hpp"

#include "nn/ops/instance_norm.hpp"

namespace lockstep::nn {
namespace {

using graph::Init;
using graph::Role;

enum class Block { basic, bottleneck };

struct Design {
  std::string name;
  Block block;
  /// Blocks in each stage. A stage is twice as wide as the one before, and half as fine.
  std::vector<Index> stages;
  std::vector<Index> non_local;
  Index width = 64;
  /// A 3x3 stem at full resolution, as He et al. use on CIFAR-10.
  bool for_small_images = false;
};

const std::vector<Design>& designs() {
  static const std::vector<Design> all{
      {"resnet8", Block::basic, {1, 1, 1}, {}, 16, true},
      {"resnet18", Block::basic, {2, 2, 2, 2}},
      {"resnet34", Block::basic, {3, 4, 6, 3}},
      {"resnet50", Block::bottleneck, {3, 4, 6, 3}, {0, 2, 3, 0}},
      {"resnet101", Block::bottleneck, {3, 4, 23, 3}, {0, 2, 9, 0}},
  };
  return all;
}

Value instance_and_batch_norm(const Scope& scope, Value x) {
  graph::Graph& graph = scope.graph();
  const Index channels = scope.channels(x);
  const Index half = channels / 2;
  const Value scale =
      (scope / "IN").variable("weight", {half}, Role::norm_scale, Init::constant(1));
  const Value shift = (scope / "IN").variable("bias", {half}, Role::norm_shift, Init::constant(0));
  const Value first = instance_norm(graph, slice_channels(graph, x, {0, half}), scale, shift);
  const Value second = batch_norm(scope / "BN", slice_channels(graph, x, {half, channels}));
  return concatenate(graph, {first, second});
}

/// Squeeze-excite as Hu et al. (2018) have it: without biases, and gated by a sigmoid.
Value excite(const Scope& scope, Value x) {
  constexpr Index kReduction = 16;
  graph::Graph& graph = scope.graph();
  const auto dense = [&](Index layer, Value input, Index outputs) {
    const Index inputs = scope.channels(input);
    const Init init = Init::uniform(1 / std::sqrt(static_cast<double>(inputs)));
    const Value weight = (scope / layer).variable("weight", {outputs, inputs}, Role::weight, init);
    return graph::linear(graph, input, weight);
  };
  const Index channels = scope.channels(x);
  const Value squeezed =
      dense(0, global_average_pool(graph, x), std::max<Index>(1, channels / kReduction));
  const Value gate = dense(2, relu(graph, squeezed), channels);
  return scale_channels(graph, x, activate(graph, gate, graph::Activation::sigmoid));
}

Value biased_pointwise(const Scope& scope, Value x, Index channels) {
  return conv_layer(scope, x, {.channels = channels, .bias = true, .init = ConvInit::pytorch});
}

/// fast-reid's inner width is 1, so its attention over all pairs of places is theta mean(phi g).
Value non_local(const Scope& scope, Value x) {
  graph::Graph& graph = scope.graph();
  const auto project = [&](const std::string& name) {
    return cast(graph, biased_pointwise(scope / name, x, 1), DType::f32);
  };
  const Value g = project("g");
  const Value context = global_average_pool(graph, multiply(graph, project("phi"), g));
  const Value response = scale_channels(graph, project("theta"), context);
  const Value widened = biased_pointwise(
      scope / "W" / 0, cast(graph, response, graph.type(x).dtype), scope.channels(x));
  // With a scale of 0 the block starts as the identity, and leaves pretrained weights undisturbed.
  const Scope norm = scope / "W" / 1;
  norm.variable("weight", {scope.channels(x)}, Role::norm_scale, Init::constant(0));
  return add(graph, batch_norm(norm, widened), x);
}

}  // namespace

std::vector<std::string> resnet_names() {
  std::vector<std::string> names;
  for (const Design& design : designs()) names.push_back(design.name);
  return names;
}

ResNet::ResNet(ResNetOptions options) : options_(std::move(options)) {
  const auto design = std::ranges::find(designs(), options_.name, &Design::name);
  if (design == designs().end()) throw BadInput("there is no backbone named {}", options_.name);
  if (options_.width == 0) options_.width = design->width;
  if (options_.blocks.empty()) options_.blocks = design->stages;
  bottleneck_ = design->block == Block::bottleneck;
  for_small_images_ = design->for_small_images;
  if (options_.non_local) non_local_ = design->non_local;
}

Index ResNet::non_local_blocks(Index stage) const {
  return stage < std::ssize(non_local_) ? std::min(non_local_[stage], blocks(stage)) : 0;
}

Value ResNet::stem(const Scope& convolution, const Scope& norm, Value images) const {
  const Conv layer = for_small_images_ ? Conv{options_.width, 3} : Conv{options_.width, 7, 2};
  const Value x = relu(norm.graph(), batch_norm(norm, conv(convolution, images, layer)));
  if (for_small_images_) return x;
  const bool ceil = options_.ceil_pool;
  return max_pool(norm.graph(), x, {.size = 3, .stride = 2, .padding = ceil ? 0 : 1, .ceil = ceil});
}

Value ResNet::block(const Scope& scope, Value x, Index stage, Index index) const {
  const bool last_stage = stage == stages() - 1;
  const Index width = options_.width << stage;
  Index stride = last_stage ? options_.last_stride : 2;
  if (stage == 0 || index > 0) stride = 1;
  const std::vector<Conv> layers =
      bottleneck_ ? std::vector<Conv>{{width, 1}, {width, 3, stride}, {4 * width, 1}}
                  : std::vector<Conv>{{width, 3, stride}, {width, 3}};
  Value y = x;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const std::string number = std::to_string(i + 1);
    if (i > 0) y = relu(scope.graph(), y);
    y = conv_layer(scope / ("conv" + number), y,
                   {.channels = layers[i].channels,
                    .kernel = layers[i].kernel,
                    .stride = layers[i].stride,
                    .deformable = options_.deformable && stage > 0 && i == 1});
    const Scope norm = scope / ("bn" + number);
    if (options_.identity_start && i == 2) {
      norm.variable("weight", {layers[i].channels}, Role::norm_scale, Init::constant(0));
    }
    y = i == 0 && options_.ibn && !last_stage ? instance_and_batch_norm(norm, y)
                                              : batch_norm(norm, y);
  }
  if (options_.squeeze_excite) y = excite(scope / "se" / "fc", y);
  if (stride != 1 || scope.channels(x) != scope.channels(y)) {
    const Scope shortcut = scope / "downsample";
    x = batch_norm(shortcut / 1, conv(shortcut / 0, x, {scope.channels(y), 1, stride}));
  }
  return relu(scope.graph(), add(scope.graph(), y, x));
}

std::vector<Value> resnet_stages(const Scope& scope, Value images, const ResNetOptions& options) {
  const ResNet network(options);
  std::vector<Value> maps;
  Value x = network.stem(scope / "conv1", scope / "bn1", images);
  for (Index stage = 0; stage < network.stages(); ++stage) {
    const std::string number = std::to_string(stage + 1);
    const Index plain = network.blocks(stage) - network.non_local_blocks(stage);
    for (Index i = 0; i < network.blocks(stage); ++i) {
      x = network.block(scope / ("layer" + number) / i, x, stage, i);
      if (i >= plain) x = non_local(scope / ("NL_" + number) / (i - plain), x);
    }
    maps.push_back(x);
  }
  return maps;
}

Value resnet(const Scope& scope, Value images, const ResNetOptions& options) {
  return resnet_stages(scope, images, options).back();
}

}  // namespace lockstep::nn
