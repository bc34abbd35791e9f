#include "tasks/detect/ppyolo/legacy_names.hpp"

#include <array>
#include <string_view>
#include <utility>

#include <fmt/format.h>

namespace lockstep::tasks::detect::ppyolo {
namespace {

/// If `name` ends in a tensor's static name, cuts that off and gives today's.
std::optional<std::string> cut_leaf(std::string& name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kLeaves{
      {{".conv.weights", "conv.weight"},
       {".conv.bias", "conv.bias"},
       {".bn.scale", "batch_norm.weight"},
       {".bn.offset", "batch_norm.bias"},
       {".bn.mean", "batch_norm._mean"},
       {".bn.var", "batch_norm._variance"}}};
  for (const auto& [legacy, modern] : kLeaves) {
    if (!name.ends_with(legacy)) continue;
    name.resize(name.size() - legacy.size());
    return std::string(modern);
  }
  return std::nullopt;
}

}  // namespace

// As in "yolo_block.0.1.0.conv.weights": level 0, pair 1, its first convolution.
std::optional<std::string> from_legacy(std::string name, bool coord_conv) {
  const std::optional<std::string> leaf = cut_leaf(name);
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

}  // namespace lockstep::tasks::detect::ppyolo
