#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lockstep/config/key.hpp"
#include "lockstep/config/recipe.hpp"
#include "lockstep/tasks/darknet.hpp"

namespace lockstep::tasks::darknet {

/// One `[name]` of a cfg with its `key=value` lines. A value with commas is a list.
struct Section {
  std::string name;
  std::string origin;
  config::Settings settings;
  /// Second mentions of a key, which Darknet passes over.
  config::Settings repeats;
};

std::vector<Section> parse_sections(std::string_view text, const std::string& source);
bool is_net(const Section& section);

/// The section's values, with the keys' defaults. Throws BadInput for any other key.
config::Recipe checked(const Section& section, const std::vector<config::Key>& keys);

/// What a [yolo] section says of the input and of NMS, and so of the recipe, not of the network.
std::vector<config::Key> yolo_recipe_keys();

/// Any layer may have this key, which belongs to the recipe too.
inline constexpr const char* kStopKey = "stopbackward";

/// Darknet holds `gaussian_noise` to this.
inline constexpr Index kMostNoise = 127;

/// The network of a whole cfg, which may begin with [net].
Network network_from(const std::vector<Section>& sections);

/// The network of a recipe's `model.layers`, or of another `key` of that form.
Network listed_network(const config::Recipe& recipe, const std::string& key);

/// The recipe's `loss.smoothing`, or if that is 0 the head's own.
double smoothing_of(const Head& head, const config::Recipe& recipe);

/// The name of the layer's section.
std::string_view name_of(Kind kind);
/// Layer `index` as `key=value` texts.
std::vector<std::string> assignments(const Layer& layer, Index index);

/// To open a message with: "FILE:LINE: layer 7, [route],".
std::string where(const Network& network, Index layer);

}  // namespace lockstep::tasks::darknet
