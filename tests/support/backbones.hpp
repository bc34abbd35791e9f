#pragma once

#include "lockstep/nn/backbone.hpp"

namespace lockstep::testing {

/// With its own defaults, and `overrides` as `--set` takes them.
inline std::unique_ptr<nn::Backbone> backbone_named(
    const std::string& name, const std::vector<std::string>& overrides = {}) {
  std::vector<config::Key> keys = nn::find_backbone(name)->keys;
  keys.push_back(nn::backbone_key(name));
  keys.push_back(config::integer("seed", "0", "The seed."));
  return nn::make_backbone(config::Recipe::parse(keys, "{}", overrides));
}

}  // namespace lockstep::testing
