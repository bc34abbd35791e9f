#include "tasks/text/network.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "lockstep/base/error.hpp"
#include "lockstep/nn/backbones.hpp"
#include "lockstep/nn/resnet.hpp"
#include "lockstep/tasks/pretrained.hpp"

namespace lockstep::tasks::text {
namespace {

using graph::Value;
using nn::Scope;

constexpr nn::ConvInit kInit = nn::ConvInit::he_fan_in;
constexpr std::string_view kBackbone = "backbone.";
constexpr std::string_view kOffsets = ".conv_offset.";

bool is_vd(const NetworkOptions& options) {
  return options.backbone.ends_with("_vd");
}

nn::ResNetVdOptions vd_options(const NetworkOptions& options) {
  const bool dcn = options.deformable;
  return {.depth = std::stoi(options.backbone.substr(std::string_view("resnet").size())),
          .deformable = {false, dcn, dcn, dcn},
          .width = options.width,
          .identity_start = true};
}

nn::MobileNetV3Options mobilenet_options(const NetworkOptions& options) {
  return {.large = options.backbone.ends_with("large"),
          .scale = options.scale,
          .squeeze_excite = options.squeeze_excite,
          .last_conv = true};
}

nn::FeatureMaps backbone(const Scope& scope, Value images, const NetworkOptions& options) {
  if (options.is_mobilenet()) return mobilenet_v3(scope, images, mobilenet_options(options));
  if (is_vd(options)) return resnet_vd(scope, images, vd_options(options));
  // From random weights, so deep a network would otherwise stay at a flat map.
  const std::vector<Value> maps = resnet_stages(scope, images,
                                                {.name = options.backbone,
                                                 .width = options.width,
                                                 .deformable = options.deformable,
                                                 .identity_start = true});
  return {maps.at(0), maps.at(1), maps.at(2), maps.at(3)};
}

Value pyramid(const Scope& scope, const nn::FeatureMaps& maps, Index channels) {
  graph::Graph& graph = scope.graph();
  std::vector<Value> levels;
  Value coarser;
  for (Index level = 5; level >= 2; --level) {
    Value sum = conv_layer(scope / fmt::format("in{}_conv", level), maps.at(level - 2),
                           {.channels = channels, .init = kInit});
    if (coarser) sum = add(graph, sum, upsample(graph, coarser, 2));
    coarser = sum;
    const Value smooth = conv_layer(scope / fmt::format("p{}_conv", level), sum,
                                    {.channels = channels / 4, .kernel = 3, .init = kInit});
    levels.push_back(level == 2 ? smooth : upsample(graph, smooth, Index{1} << (level - 2)));
  }
  return concatenate(graph, levels);
}

Value branch(const Scope& scope, Value x) {
  const Index channels = scope.channels(x) / 4;
  x = conv_layer(scope / "conv1", x, {.channels = channels, .kernel = 3, .init = kInit});
  x = relu(scope.graph(), norm_layer(scope / "conv_bn1", x));
  x = transposed_conv_layer(scope / "conv2", x, channels, 2, kInit);
  x = relu(scope.graph(), norm_layer(scope / "conv_bn2", x));
  return transposed_conv_layer(scope / "conv3", x, 1, 2, kInit);
}

bool contains(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

bool replace(std::string& text, std::string_view part, std::string_view with) {
  const std::size_t at = text.find(part);
  if (at != std::string::npos) text.replace(at, part.size(), with);
  return at != std::string::npos;
}

/// PytorchOCR's later branch took over PaddleOCR's names for a ResNet-vd.
std::string vd_name(std::string name, const nn::ResNetVdOptions& options) {
  const bool offsets = replace(name, "._conv.conv_offset.", "._conv.");
  replace(name, "._conv.conv_dcn.", "._conv.");
  if (replace(name, "._conv.", ".conv.") || replace(name, "._batch_norm.", ".bn.")) {
    replace(name, ".short.", ".shortcut.conv.");
    for (int layer = 0; layer < 3; ++layer) {
      replace(name, fmt::format("conv1_{}.", layer + 1), fmt::format("conv1.{}.", layer));
    }
  }
  name = resnet_vd_name(name, options);
  if (offsets) replace(name, ".conv.", kOffsets);
  return name;
}

/// In PytorchOCR's later branch the gate of squeeze-excite has a slope of 1/6, and ours has 1/5.
void fit_gates(NamedTensors& weights) {
  for (auto& [name, tensor] : weights) {
    if (!contains(name, "stages.") || !contains(name, ".mid_se.conv2.")) continue;
    std::vector<float> values = tensor.to_floats();
    for (float& value : values) value *= 5.0F / 6;
    tensor = Tensor::from_floats(tensor.shape, values);
  }
}

bool is_above_backbone(const std::string& name) {
  return name.starts_with("neck.") || name.starts_with("head.");
}

}  // namespace

std::vector<std::string> backbone_names() {
  return {"resnet18",     "resnet34",           "resnet50",          "resnet101",
          "resnet18_vd",  "resnet34_vd",        "resnet50_vd",       "resnet101_vd",
          "resnet152_vd", "mobilenet_v3_large", "mobilenet_v3_small"};
}

std::string backbone_name(const std::string& name, const NetworkOptions& options) {
  if (is_vd(options)) return vd_name(name, vd_options(options));
  if (!options.is_mobilenet()) return name.starts_with("fc.") ? "" : name;
  return mobilenet_v3_name(name.starts_with("conv.") ? "conv1" + name.substr(4) : name,
                           mobilenet_options(options));
}

Logits dbnet(graph::Graph& graph, Value images, const NetworkOptions& options) {
  const Scope model(graph);
  const nn::FeatureMaps maps = backbone(model / "backbone", images, options);
  const Value fused = pyramid(model / "neck", maps, options.fpn_channels);
  const Value probability = branch(model / "head" / "binarize", fused);
  return {probability, branch(model / "head" / "thresh", fused)};
}

Pretrained map_weights(NamedTensors weights, const NetworkOptions& options) {
  const auto has = [&](const auto& test) {
    return std::ranges::any_of(weights, [&](const auto& entry) { return test(entry.first); });
  };
  const bool whole = has(is_above_backbone);
  // Trained without them, the model would give other maps than it did.
  if (whole && !options.squeeze_excite && options.is_mobilenet() &&
      has([](const std::string& name) { return contains(name, "se.conv1."); })) {
    throw BadInput("the weights have squeeze-excite layers. Set model.squeeze_excite to true");
  }
  const bool deformed = has([](const std::string& name) { return contains(name, kOffsets); });
  fit_gates(weights);
  Pretrained pretrained;
  pretrained.tensors = renamed(std::move(weights), [&](const std::string& name) {
    if (is_above_backbone(name)) return name;
    const std::string ours =
        backbone_name(name.starts_with(kBackbone) ? name.substr(kBackbone.size()) : name, options);
    return ours.empty() ? ours : std::string(kBackbone) + ours;
  });
  pretrained.optional = [whole, deformed](const std::string& name) {
    return (!whole && is_above_backbone(name)) || (!deformed && contains(name, kOffsets));
  };
  if (is_vd(options) && nn::add_identity_projection(pretrained.tensors, std::string(kBackbone))) {
    pretrained.notes.emplace_back("The first block's projection starts as the identity.");
  }
  return pretrained;
}

}  // namespace lockstep::tasks::text
