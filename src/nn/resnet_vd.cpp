#include <map>

#include "lockstep/base/error.hpp"
#include "lockstep/nn/backbones.hpp"

#include "nn/tensor_names.hpp"

namespace lockstep::nn {
namespace {

constexpr Index kStages = 4;
constexpr Index kStemLayers = 3;
constexpr Index kMostBranchLayers = 3;

const std::array<Index, kStages>& blocks_of(Index depth) {
  static const std::map<Index, std::array<Index, kStages>> all{{18, {2, 2, 2, 2}},
                                                               {34, {3, 4, 6, 3}},
                                                               {50, {3, 4, 6, 3}},
                                                               {101, {3, 4, 23, 3}},
                                                               {152, {3, 8, 36, 3}}};
  const auto found = all.find(depth);
  if (found == all.end()) {
    throw BadInput("there is no ResNet-vd of depth {}; use 18, 34, 50, 101 or 152", depth);
  }
  return found->second;
}

std::string stem_name(Index layer) {
  return fmt::format("conv1.conv1_{}", layer + 1);
}

/// Blocks have letters, unless their stage has more than ten.
std::string block_name(Index depth, Index stage, Index block) {
  const bool numbered = blocks_of(depth)[stage] > 10 && block > 0;
  return fmt::format(
      "res{0}.res{0}{1}", stage + 2,
      numbered ? fmt::format("b{}", block) : std::string(1, static_cast<char>('a' + block)));
}

std::string branch_name(Index layer) {
  return fmt::format("branch2{}", static_cast<char>('a' + layer));
}

std::string projection_name(Index stage) {
  return stage == 0 ? "short" : "short.conv";
}

class ResNetVdBuilder {
 public:
  explicit ResNetVdBuilder(const ResNetVdOptions& options) : options_(options) {}

  Value stem(const Scope& scope, Value x) const {
    for (Index i = 0; i < kStemLayers; ++i) {
      const Index width = i + 1 < kStemLayers ? options_.width / 2 : options_.width;
      x = layer(scope / stem_name(i), x, {width, 3, i == 0 ? 2 : 1}, Activation::relu);
    }
    return max_pool(scope.graph(), x, {.size = 3, .stride = 2, .padding = 1});
  }

  Value block(const Scope& scope, Value x, Index stage, bool first) const {
    const Index width = options_.width << stage;
    const Index stride = first && stage > 0 ? 2 : 1;
    std::vector<ConvLayer> layers{{width, 3, stride}, {width, 3}};
    if (options_.depth >= 50) layers = {{width, 1}, {width, 3, stride}, {4 * width, 1}};
    layers[1].deformable = options_.deformable[stage];
    Value y = x;
    for (Index i = 0; i < std::ssize(layers); ++i) {
      const bool last = i + 1 == std::ssize(layers);
      y = layer(scope / branch_name(i), y, layers[i], last ? Activation::linear : Activation::relu,
                /*silent=*/options_.identity_start && i == 2);
    }
    if (stride == 2) x = average_pool(scope.graph(), x, {.ceil = true});
    if (first)
      x = layer(scope / projection_name(stage), x, {scope.channels(y)}, Activation::linear);
    return relu(scope.graph(), add(scope.graph(), y, x));
  }

 private:
  Value layer(const Scope& scope, Value x, ConvLayer conv, Activation activation,
              bool silent = false) const {
    conv.init = ConvInit::he_fan_in;
    return conv_norm(scope, x, conv, activation, {.options = options_.norm, .silent = silent});
  }

  ResNetVdOptions options_;
};

using Name = std::optional<std::string>;

Name tensor_of(const std::string& layer, bool norm, const NameReader& leaf) {
  return layer + (norm ? ".norm." : ".conv.") + leaf.rest();
}

/// A layer of PytorchOCR has a "conv" and a "bn".
Name pytorchocr_tensor(const std::string& layer, NameReader name) {
  const bool norm = name.take("bn.");
  return norm || name.take("conv.") ? tensor_of(layer, norm, name) : std::nullopt;
}

/// Takes a block's number, and gives our name for it and a dot.
Name take_block(NameReader& name, Index depth, Index stage) {
  const auto block = name.take_numbered("");
  if (stage < 0 || stage >= kStages || !block || *block >= blocks_of(depth)[stage]) return {};
  return block_name(depth, stage, *block) + ".";
}

Name from_pytorchocr(NameReader name, Index depth) {
  if (name.take("conv1.")) {
    const auto layer = name.take_numbered("");
    return layer ? pytorchocr_tensor(stem_name(*layer), name) : std::nullopt;
  }
  const Index stage = name.take_numbered("stages.").value_or(-1);
  const Name block = take_block(name, depth, stage);
  if (!block) return {};
  if (name.take("shortcut.conv.")) return pytorchocr_tensor(*block + projection_name(stage), name);
  const Index layer = name.take_numbered("conv").value_or(kMostBranchLayers);
  if (layer >= kMostBranchLayers) return {};
  return pytorchocr_tensor(*block + branch_name(layer), name);
}

Name from_timm(NameReader name, Index depth) {
  if (name.take("bn1.")) return tensor_of(stem_name(kStemLayers - 1), true, name);
  // The stem counts its convolutions, norms and activations alike.
  if (const auto i = name.take_numbered("conv1.")) {
    return tensor_of(stem_name(*i / 3), *i % 3 == 1, name);
  }
  const Index stage = name.take_numbered("layer").value_or(0) - 1;
  const Name block = take_block(name, depth, stage);
  if (!block) return {};
  if (const auto i = name.take_numbered("downsample.")) {
    return *i == 1 || *i == 2 ? tensor_of(*block + projection_name(stage), *i == 2, name) : Name{};
  }
  const bool norm = name.take("bn");
  const Index layer = name.take_numbered(norm ? "" : "conv").value_or(0) - 1;
  if (layer < 0 || layer >= kMostBranchLayers) return {};
  return tensor_of(*block + branch_name(layer), norm, name);
}

}  // namespace

FeatureMaps resnet_vd(const Scope& scope, Value images, const ResNetVdOptions& options) {
  const ResNetVdBuilder builder(options);
  FeatureMaps maps;
  Value x = builder.stem(scope, images);
  for (Index stage = 0; stage < kStages; ++stage) {
    for (Index i = 0; i < blocks_of(options.depth)[stage]; ++i) {
      x = builder.block(scope / block_name(options.depth, stage, i), x, stage, i == 0);
    }
    maps[stage] = x;
  }
  return maps;
}

std::string resnet_vd_name(const std::string& given, const ResNetVdOptions& options) {
  if (given.starts_with("fc.")) return "";
  const NameReader name(given);
  if (const Name ours = from_pytorchocr(name, options.depth)) return *ours;
  return from_timm(name, options.depth).value_or(with_pytorch_leaf(given));
}

bool add_identity_projection(NamedTensors& weights, const std::string& prefix) {
  const std::string block = prefix + block_name(18, 0, 0) + ".";
  const std::string layer = block + projection_name(0);
  const auto last = weights.find(block + "branch2b.norm.weight");
  if (last == weights.end() || last->second.shape.size() != 1 ||
      weights.contains(block + "branch2c.conv.weight") ||
      weights.contains(layer + ".conv.weight")) {
    return false;
  }
  const Index width = last->second.shape[0];
  Tensor identity = Tensor::zeros(DType::f32, {width, width, 1, 1});
  for (Index i = 0; i < width; ++i) identity.as<float>()[i * width + i] = 1;
  weights[layer + ".conv.weight"] = std::move(identity);
  const float variance = 1 - graph::BatchNormOptions{}.epsilon;
  for (const auto& [leaf, value] : {std::pair{"weight", 1.0F},
                                    {"bias", 0.0F},
                                    {"running_mean", 0.0F},
                                    {"running_var", variance}}) {
    weights[layer + ".norm." + leaf] = Tensor::from_floats({width}, std::vector(width, value));
  }
  return true;
}

}  // namespace lockstep::nn
