#include "lockstep/nn/resnet.hpp"

#include <algorithm>

#include "lockstep/base/error.hpp"

namespace lockstep::nn {
namespace {

enum class Block { basic, bottleneck };

struct Design {
  std::string name;
  Block block;
  /// Blocks in each stage. A stage is twice as wide as the one before, and half as fine.
  std::vector<Index> stages;
  Index width = 64;
  /// A 3x3 stem at full resolution, as He et al. use on CIFAR-10.
  bool for_small_images = false;
};

const std::vector<Design>& designs() {
  static const std::vector<Design> all{
      {"resnet8", Block::basic, {1, 1, 1}, 16, true},
      {"resnet18", Block::basic, {2, 2, 2, 2}},
      {"resnet34", Block::basic, {3, 4, 6, 3}},
      {"resnet50", Block::bottleneck, {3, 4, 6, 3}},
      {"resnet101", Block::bottleneck, {3, 4, 23, 3}},
  };
  return all;
}

Value stem(const Scope& scope, Value x, const Design& design) {
  const Conv layer = design.for_small_images ? Conv{design.width, 3} : Conv{design.width, 7, 2};
  x = relu(scope.graph(), batch_norm(scope / "bn1", conv(scope / "conv1", x, layer)));
  if (design.for_small_images) return x;
  return max_pool(scope.graph(), x, {.size = 3, .stride = 2, .padding = 1});
}

Value residual_block(const Scope& scope, Value x, Block block, Index width, Index stride) {
  const std::vector<Conv> layers =
      block == Block::basic ? std::vector<Conv>{{width, 3, stride}, {width, 3}}
                            : std::vector<Conv>{{width, 1}, {width, 3, stride}, {4 * width, 1}};
  Value y = x;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const std::string number = std::to_string(i + 1);
    if (i > 0) y = relu(scope.graph(), y);
    y = batch_norm(scope / ("bn" + number), conv(scope / ("conv" + number), y, layers[i]));
  }
  if (stride != 1 || scope.channels(x) != scope.channels(y)) {
    const Scope shortcut = scope / "downsample";
    x = batch_norm(shortcut / 1, conv(shortcut / 0, x, {scope.channels(y), 1, stride}));
  }
  return relu(scope.graph(), add(scope.graph(), y, x));
}

}  // namespace

std::vector<std::string> resnet_names() {
  std::vector<std::string> names;
  for (const Design& design : designs()) names.push_back(design.name);
  return names;
}

Value resnet(const Scope& scope, Value images, const ResNetOptions& options) {
  const auto design = std::ranges::find(designs(), options.name, &Design::name);
  if (design == designs().end()) throw BadInput("there is no backbone named {}", options.name);
  Value x = stem(scope, images, *design);
  const Index stages = std::ssize(design->stages);
  for (Index stage = 0; stage < stages; ++stage) {
    const Scope layer = scope / ("layer" + std::to_string(stage + 1));
    Index stride = stage == 0 ? 1 : 2;
    if (stage == stages - 1) stride = options.last_stride;
    for (Index i = 0; i < design->stages[stage]; ++i) {
      x = residual_block(layer / i, x, design->block, design->width << stage, i == 0 ? stride : 1);
    }
  }
  return x;
}

}  // namespace lockstep::nn
