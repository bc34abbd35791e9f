#include "tasks/detect/ppyolo/neck.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <fmt/format.h>

namespace lockstep::tasks::detect::ppyolo {
namespace {

using graph::Value;
using nn::Scope;
using Kind = NeckOptions::Kind;

/// What a level gives the next one, and the head.
struct Level {
  Value route;
  Value tip;
};

class Neck {
 public:
  Neck(const Scope& scope, NeckOptions options, Index levels)
      : scope_(scope), graph_(&scope.graph()), options_(std::move(options)), levels_(levels) {}

  std::vector<Value> top_down(const std::vector<Value>& features) {
    const Scope transitions =
        scope_ / (options_.kind == Kind::pan ? "fpn_transition" : "yolo_transition");
    std::vector<Value> tips;
    Value route;
    for (Index i = 0; i < levels_; ++i) {
      Value x = features[i];
      if (i > 0) {
        const Index channels = options_.kind == Kind::fpn ? scaled(512 >> i) : channels_of(i - 1);
        x = concatenate(*graph_,
                        {upsample(*graph_, conv(transitions / (i - 1), route, {channels}), 2), x});
      }
      const Level level = block(i, x);
      route = level.route;
      tips.push_back(level.tip);
    }
    return tips;
  }

  std::vector<Value> bottom_up(std::vector<Value> tips) {
    for (Index i = levels_ - 2; i >= 0; --i) {
      const Value finer = tips[i + 1];
      const Value route =
          conv(scope_ / "pan_transition" / i, finer, {scope_.channels(finer), 3, 2});
      tips[i] = csp_block(scope_ / "pan" / i, concatenate(*graph_, {route, tips[i]}),
                          channels_of(i), false);
    }
    return tips;
  }

 private:
  Index scaled(Index channels) const {
    return std::max<Index>(1, std::lround(static_cast<double>(channels) * options_.width));
  }

  Index channels_of(Index level) const {
    constexpr std::array<Index, 4> kTiny{160, 128, 96, 64};
    if (!options_.channels.empty()) return scaled(options_.channels.at(level));
    if (options_.kind == Kind::tiny) return scaled(kTiny.at(level));
    return scaled((options_.kind == Kind::fpn ? Index{64} << levels_ : 512) >> level);
  }

  Value conv(const Scope& scope, Value x, nn::Conv layer) const {
    layer.init = nn::ConvInit::he_fan_in;
    return nn::conv_norm(scope, x, layer, options_.activation, {.name = "batch_norm"});
  }

  Value coord_conv(const Scope& scope, Value x, const nn::Conv& layer) const {
    if (!options_.coordinates) return conv(scope, x, layer);
    return conv(scope / "conv", append_coordinates(*graph_, x, *options_.coordinates), layer);
  }

  /// Pools of 5, 9 and 13: each is the one before, pooled by 5 again.
  Value spp(const Scope& owner, Value x) const {
    std::vector<Value> parts{x};
    while (parts.size() < 4) parts.push_back(max_pool(*graph_, parts.back(), {5, 1, 2}));
    return conv(owner / "spp" / "conv", concatenate(*graph_, parts), {owner.channels(x)});
  }

  Value drop(Value x) {
    if (!options_.drop_block) return x;
    return drop_block(*graph_, x, *options_.drop_block, options_.seed,
                      fmt::format("drop block {}", drops_++));
  }

  Level block(Index level, Value x) {
    if (options_.kind == Kind::fpn) return fpn_block(level, x);
    if (options_.kind == Kind::tiny) return tiny_block(level, x);
    const Value tip =
        csp_block(scope_ / "fpn" / level, x, channels_of(level), level == 0 && options_.spp);
    return {tip, tip};
  }

  Level fpn_block(Index level, Value x) {
    const Scope scope = scope_ / "yolo_block" / level;
    const Scope body = scope / "conv_module";
    const Index channels = channels_of(level);
    const bool pools = level == 0 && options_.spp;
    const Index pairs_before_drop = level == 0 ? options_.pairs : 1;
    if (options_.pairs == 0) x = drop(pools ? spp(body, x) : x);
    for (Index pair = 0; pair < options_.pairs; ++pair) {
      x = coord_conv(body / fmt::format("conv{}", 2 * pair), x, {channels});
      if (pools && pair == std::min<Index>(1, options_.pairs - 1)) x = spp(body, x);
      x = conv(body / fmt::format("conv{}", 2 * pair + 1), x, {2 * channels, 3});
      if (pair + 1 == pairs_before_drop) x = drop(x);
    }
    const Value route = coord_conv(body / "route", x, {channels});
    return {route, coord_conv(scope / "tip", route, {2 * channels, 3})};
  }

  Level tiny_block(Index level, Value x) {
    const Scope scope = scope_ / "yolo_block" / level;
    const Scope body = scope / "conv_module" / "yolo_block" / level;
    const Index channels = channels_of(level);
    const nn::Conv depthwise{.channels = channels, .kernel = 5, .groups = channels};
    x = drop(level == 0 && options_.spp ? spp(scope_, x) : x);
    x = conv(body / 1, conv(body / 0, x, {channels}), depthwise);
    const Value route = conv(body / "route", conv(body / 2, x, {channels}), depthwise);
    return {route, conv(scope / "tip", route, {channels})};
  }

  Value csp_block(const Scope& scope, Value x, Index channels, bool pools) {
    const Scope body = scope / "conv_module";
    Value left = conv(scope / "conv1", x, {channels});
    if (options_.pairs == 0) left = drop(left);
    for (Index pair = 0; pair < options_.pairs; ++pair) {
      const bool middle = pair == std::min<Index>(1, options_.pairs - 1);
      left = conv(body / pair / 0, left, {channels});
      left = pools && middle ? spp(body, left) : conv(body / pair / 1, left, {channels, 3});
      if (middle) left = drop(left);
    }
    const Value right = conv(scope / "conv2", x, {channels});
    return conv(scope / "conv3", concatenate(*graph_, {left, right}), {2 * channels});
  }

  Scope scope_;
  graph::Graph* graph_;
  NeckOptions options_;
  Index levels_;
  Index drops_ = 0;
};

}  // namespace

std::vector<Value> neck(const Scope& scope, const std::vector<Value>& features,
                        const NeckOptions& options) {
  Neck builder(scope, options, std::ssize(features));
  const std::vector<Value> tips = builder.top_down(features);
  return options.kind == Kind::pan ? builder.bottom_up(tips) : tips;
}

}  // namespace lockstep::tasks::detect::ppyolo
