// ResNet-vd, which timm calls ResNet-D. Its variables have PaddleDetection's module names and
// PyTorch's last names, such as "res2.res2a.branch2a.norm.running_mean".

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include <fmt/format.h>

#include "lockstep/config/dependence.hpp"
#include "lockstep/nn/backbone.hpp"

#include "nn/backbones/keys.hpp"
#include "nn/backbones/tensor_names.hpp"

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
  return all.at(depth);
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

/// As in "res3a_branch2b_weights" and "bn3a_branch2b_mean"; the stem has "conv1_1" and "bnv1_1".
std::optional<std::string> vd_from_static_graph(std::string name) {
  constexpr std::array<Ending, 7> kLeaves{{{"_conv_offset.w_0", "conv_offset.weight"},
                                           {"_conv_offset.b_0", "conv_offset.bias"},
                                           {"_weights", "conv.weight"},
                                           {"_scale", "norm.weight"},
                                           {"_offset", "norm.bias"},
                                           {"_mean", "norm.running_mean"},
                                           {"_variance", "norm.running_var"}}};
  const auto leaf = cut_ending(name, kLeaves);
  if (!leaf) return {};
  if (name.starts_with("conv1_") || name.starts_with("bnv1_")) {
    return fmt::format("conv1.conv1_{}.{}", name.back(), *leaf);
  }
  if (name.starts_with("bn")) name.replace(0, 2, "res");
  const std::size_t cut = name.find("_branch");
  if (!name.starts_with("res") || cut == std::string::npos) return {};
  const std::string stage = name.substr(0, 4);
  std::string branch = name.substr(cut + 1);
  if (branch == "branch1") branch = stage == "res2" ? "short" : "short.conv";
  return fmt::format("{}.{}.{}.{}", stage, name.substr(0, cut), branch, *leaf);
}

/// PytorchOCR's later branch took over PaddleOCR's names. This gives those of its first.
std::string from_paddleocr(std::string name) {
  replace_in_name(name, "._conv.conv_dcn.", "._conv.");
  if (replace_in_name(name, "._conv.", ".conv.") ||
      replace_in_name(name, "._batch_norm.", ".bn.")) {
    replace_in_name(name, ".short.", ".shortcut.conv.");
    for (Index layer = 0; layer < kStemLayers; ++layer) {
      replace_in_name(name, fmt::format("conv1_{}.", layer + 1), fmt::format("conv1.{}.", layer));
    }
  }
  return name;
}

/// timm's depths 18 and 34 have no projection in their first block. If `weights` are such, this
/// adds one that changes nothing, and says true.
bool add_identity_projection(NamedTensors& weights) {
  const std::string block = block_name(18, 0, 0) + ".";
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

class ResNetVd final : public Backbone {
 public:
  explicit ResNetVd(const config::Recipe& recipe)
      : depth_(std::stol(recipe.text("model.backbone").substr(std::string_view("resnet").size()))),
        width_(recipe.has("model.width") ? recipe.integer("model.width") : 64),
        last_stride_(recipe.integer("model.last_stride")),
        deformable_(recipe.integers("model.deformable")),
        identity_start_(recipe.flag("model.identity_start")) {}

  std::vector<FeatureMap> build(const Scope& scope, Value images) const override {
    std::vector<FeatureMap> maps;
    Index above = std::accumulate(blocks_of(depth_).begin(), blocks_of(depth_).end(), Index{1});
    Value x = stem(scope.below(above), images);
    Index stride = 4;
    for (Index stage = 0; stage < kStages; ++stage) {
      for (Index i = 0; i < blocks_of(depth_)[stage]; ++i) {
        x = block(scope.below(--above) / block_name(depth_, stage, i), x, stage, i == 0);
      }
      stride *= stride_of(stage);
      maps.push_back({x, stride});
    }
    return maps;
  }

  /// Knows the names of PaddleDetection, of PytorchOCR and of timm's resnet18d to resnet152d.
  std::string variable_name(const std::string& given) const override {
    if (given.starts_with("fc.") || given.starts_with("fc_")) return "";
    if (is_static_graph_name(given)) return vd_from_static_graph(given).value_or(given);
    std::string name = given;
    const bool offsets = replace_in_name(name, "._conv.conv_offset.", "._conv.");
    name = from_paddleocr(name);
    const Name ours = from_pytorchocr(NameReader(name), depth_);
    name = ours ? *ours : from_timm(NameReader(name), depth_).value_or(name);
    if (offsets) replace_in_name(name, ".conv.", kOffsetsModule);
    return name;
  }

  BackboneWeights map_weights(NamedTensors weights) const override {
    BackboneWeights mapped = Backbone::map_weights(std::move(weights));
    mapped.optional = {kOffsetsModule};
    if (add_identity_projection(mapped.tensors)) {
      mapped.notes.emplace_back("The first block's projection starts as the identity.");
    }
    return mapped;
  }

 private:
  Index stride_of(Index stage) const {
    if (stage == 0) return 1;
    return stage == kStages - 1 ? last_stride_ : 2;
  }

  Value stem(const Scope& scope, Value x) const {
    for (Index i = 0; i < kStemLayers; ++i) {
      const Index width = i + 1 < kStemLayers ? width_ / 2 : width_;
      x = layer(scope / stem_name(i), x, {width, 3, i == 0 ? 2 : 1}, Activation::relu);
    }
    return max_pool(scope.graph(), x, {.size = 3, .stride = 2, .padding = 1});
  }

  Value block(const Scope& scope, Value x, Index stage, bool first) const {
    const Index width = width_ << stage;
    const Index stride = first ? stride_of(stage) : 1;
    std::vector<Conv> layers{{width, 3, stride}, {width, 3}};
    if (depth_ >= 50) layers = {{width, 1}, {width, 3, stride}, {4 * width, 1}};
    layers[1].deformable = std::ranges::count(deformable_, stage + 2) > 0;
    Value y = x;
    for (Index i = 0; i < std::ssize(layers); ++i) {
      const bool last = i + 1 == std::ssize(layers);
      y = layer(scope / branch_name(i), y, layers[i], last ? Activation::linear : Activation::relu,
                /*silent=*/identity_start_ && i == 2);
    }
    if (stride == 2) x = average_pool(scope.graph(), x, {.ceil = true});
    if (first) {
      x = layer(scope / projection_name(stage), x, {scope.channels(y)}, Activation::linear);
    }
    return relu(scope.graph(), add(scope.graph(), y, x));
  }

  static Value layer(const Scope& scope, Value x, Conv convolution, Activation activation,
                     bool silent = false) {
    convolution.init = ConvInit::he_fan_in;
    return conv_norm(scope, x, convolution, activation, {.silent = silent});
  }

  Index depth_;
  Index width_;
  Index last_stride_;
  std::vector<Index> deformable_;
  bool identity_start_;
};

std::vector<config::Dependence> resnet_vd_dependences(const config::Conditions& when) {
  return {{{"model.identity_start"},
           when.is("model.backbone", {"resnet50_vd", "resnet101_vd", "resnet152_vd"})}};
}

}  // namespace

BackboneKind resnet_vd_kind() {
  return {.names = {"resnet18_vd", "resnet34_vd", "resnet50_vd", "resnet101_vd", "resnet152_vd"},
          .keys = residual_keys(),
          .make = [](const config::Recipe& recipe) { return std::make_unique<ResNetVd>(recipe); },
          .dependences = resnet_vd_dependences};
}

}  // namespace lockstep::nn
