#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lockstep/nn/layers.hpp"

namespace lockstep::tasks::detect::ppyolo {

struct NeckOptions {
  /// PaddleDetection's PPYOLOFPN, PPYOLOPAN and PPYOLOTinyFPN.
  enum class Kind : std::uint8_t { fpn, pan, tiny };

  Kind kind = Kind::fpn;
  /// The channels of each level, deepest first. If empty, those of the published model.
  std::vector<Index> channels;
  /// Multiplies all channel counts.
  double width = 1;
  /// Pairs of a 1 x 1 and a 3 x 3 convolution in each level. `tiny` has no such thing.
  Index pairs = 2;
  nn::Activation activation = nn::Activation::leaky;
  bool spp = false;
  /// Only for `fpn`.
  std::optional<graph::Coordinates> coordinates;
  std::optional<graph::DropBlockOptions> drop_block;
  std::uint64_t seed = 0;
};

/// What the head reads, from the backbone's features; both deepest first. Variables have
/// PaddleDetection's names.
std::vector<graph::Value> neck(const nn::Scope& scope, const std::vector<graph::Value>& features,
                               const NeckOptions& options);

}  // namespace lockstep::tasks::detect::ppyolo
