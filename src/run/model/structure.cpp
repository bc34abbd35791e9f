#include "run/model/structure.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/tasks/darknet.hpp"

#include "config/values.hpp"

namespace lockstep::run {
namespace {

/// Two generations of a peer differ in these, and nothing is gained by changing one.
constexpr std::array<std::string_view, 2> kConventions{"model.stem_pool", "model.neck.coordinates"};
/// These are worth choosing for new data.
constexpr std::array<std::string_view, 8> kChoices{
    "image.mean", "image.std",     "image.channels",   "model.last_stride",
    "model.pool", "model.anchors", "model.grid_scale", "model.neck.activation"};

bool is_convention(const std::string& key) {
  return std::ranges::count(kConventions, key) > 0;
}

/// Peers keep colours as floats from 0 to 255, so numbers agree only nearly.
bool same_setting(const std::string& key, const std::string& ours, const std::string& theirs) {
  const auto items = [&](const std::string& value) {
    return config::parse_override(key + '=' + value).value.items;
  };
  const auto same = [](const std::string& a, const std::string& b) {
    const auto x = config::to_number(a);
    const auto y = config::to_number(b);
    return x && y ? std::abs(*x - *y) < 1e-4 : a == b;
  };
  return std::ranges::equal(items(ours), items(theirs), same);
}

}  // namespace

store::Facts structure_of(const config::Recipe& recipe) {
  store::Facts structure;
  for (const auto& [key, value, origin] : config::parse_yaml(recipe.yaml(), "the recipe")) {
    if (!is_convention(key) && std::ranges::count(kChoices, key) == 0) continue;
    const std::string items = config::join(value.items, ",");
    structure[key] = value.list ? '[' + items + ']' : items;
  }
  if (tasks::darknet::describes_network(recipe)) {
    // Unless the key gives them, the layers do.
    const tasks::darknet::Network network = tasks::darknet::network_of(recipe, 1);
    structure["model.anchors"] =
        fmt::format("[{}]", fmt::join(network.layers[network.heads().front()].head.anchors, ","));
  }
  return structure;
}

std::vector<std::string> require_structure(const config::Recipe& recipe,
                                           const store::Facts& trained, bool fine_tuning) {
  std::vector<std::string> notes;
  std::vector<std::string> remedies;
  for (const auto& [key, ours] : structure_of(recipe)) {
    const auto theirs = trained.find(key);
    if (theirs == trained.end() || same_setting(key, ours, theirs->second)) continue;
    if (fine_tuning && !is_convention(key)) {
      notes.push_back(fmt::format("They were trained with {} {}, and must adapt to {}.", key,
                                  theirs->second, ours));
    } else {
      remedies.push_back(fmt::format("--set '{}={}'", key, theirs->second));
    }
  }
  if (remedies.empty()) return notes;
  throw BadInput(
      "they were trained in another structure than the recipe's, and would compute something else "
      "in it. Add {}",
      fmt::join(remedies, " "));
}

}  // namespace lockstep::run
