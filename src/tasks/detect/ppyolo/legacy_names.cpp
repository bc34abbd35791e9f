#include "tasks/detect/ppyolo/legacy_names.hpp"

#include <array>
#include <string_view>
#include <utility>

#include <fmt/core.h>

namespace lockstep::tasks::detect::ppyolo {
namespace {

using Name = std::optional<std::string>;
using Renaming = std::pair<std::string_view, std::string_view>;

/// If `name` ends in the first of a pair, cuts that off and gives the second.
template <std::size_t N>
Name cut_ending(std::string& name, const std::array<Renaming, N>& endings) {
  for (const auto& [legacy, modern] : endings) {
    if (!name.ends_with(legacy)) continue;
    name.resize(name.size() - legacy.size());
    return std::string(modern);
  }
  return std::nullopt;
}

/// As in "yolo_block.0.1.0.conv.weights": level 0, pair 1, its first convolution.
Name neck_tensor(std::string name, bool coord_conv) {
  constexpr std::array<Renaming, 6> kLeaves{{{".conv.weights", "conv.weight"},
                                             {".conv.bias", "conv.bias"},
                                             {".bn.scale", "batch_norm.weight"},
                                             {".bn.offset", "batch_norm.bias"},
                                             {".bn.mean", "batch_norm._mean"},
                                             {".bn.var", "batch_norm._variance"}}};
  const Name leaf = cut_ending(name, kLeaves);
  if (!leaf) return {};
  if (name.starts_with("yolo_output.")) return "yolo_head." + name + leaf->substr(leaf->find('.'));
  if (name.starts_with("yolo_transition.")) return fmt::format("neck.{}.{}", name, *leaf);

  const std::size_t level_end = std::string_view("yolo_block.0.").size();
  if (!name.starts_with("yolo_block.") || name.size() <= level_end) return {};
  const std::string layer = name.substr(level_end);
  const std::string nested = coord_conv ? ".conv" : "";
  std::string module;
  if (layer == "tip") {
    module = "tip" + nested;
  } else if (layer == "2") {
    module = "conv_module.route" + nested;
  } else if (layer.ends_with("spp.conv")) {
    module = "conv_module.spp.conv";
  } else if (layer.size() == 3) {
    const bool first = layer[2] == '0';
    module = fmt::format("conv_module.conv{}{}", 2 * (layer[0] - '0') + (first ? 0 : 1),
                         first ? nested : "");
  } else {
    return {};
  }
  return fmt::format("neck.{}{}.{}", name.substr(0, level_end), module, *leaf);
}

/// As in "conv2_expand_weights" and "conv2_expand_bn_mean".
Name mobilenet_tensor(std::string name) {
  constexpr std::array<Renaming, 9> kLeaves{{{"_se_1_weights", "mid_se.conv1.weight"},
                                             {"_se_1_offset", "mid_se.conv1.bias"},
                                             {"_se_2_weights", "mid_se.conv2.weight"},
                                             {"_se_2_offset", "mid_se.conv2.bias"},
                                             {"_weights", "conv.weight"},
                                             {"_bn_scale", "bn.weight"},
                                             {"_bn_offset", "bn.bias"},
                                             {"_bn_mean", "bn._mean"},
                                             {"_bn_variance", "bn._variance"}}};
  constexpr std::array<Renaming, 3> kLayers{{{"_expand", "expand_conv."},
                                             {"_depthwise", "bottleneck_conv."},
                                             {"_linear", "linear_conv."}}};
  const Name leaf = cut_ending(name, kLeaves);
  const std::string layer = cut_ending(name, kLayers).value_or("");
  if (!leaf || !name.starts_with("conv") || name.find('_') != std::string::npos) return {};
  return fmt::format("{}.{}{}", name, layer, *leaf);
}

/// As in "res3a_branch2b_weights" and "bn3a_branch2b_mean"; the stem has "conv1_1" and "bnv1_1".
Name resnet_tensor(std::string name) {
  constexpr std::array<Renaming, 7> kLeaves{{{"_conv_offset.w_0", "conv_offset.weight"},
                                             {"_conv_offset.b_0", "conv_offset.bias"},
                                             {"_weights", "conv.weight"},
                                             {"_scale", "norm.weight"},
                                             {"_offset", "norm.bias"},
                                             {"_mean", "norm._mean"},
                                             {"_variance", "norm._variance"}}};
  const Name leaf = cut_ending(name, kLeaves);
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

}  // namespace

std::optional<std::string> from_legacy(const std::string& name, bool coord_conv) {
  if (name.starts_with("fc_")) return "";
  if (name.starts_with("yolo_")) return neck_tensor(name, coord_conv);
  // Today's names are dotted from the start.
  if (name.find('.') < name.find('_')) return std::nullopt;
  const Name mobilenet = mobilenet_tensor(name);
  return mobilenet ? mobilenet : resnet_tensor(name);
}

}  // namespace lockstep::tasks::detect::ppyolo
