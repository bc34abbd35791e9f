#include "lockstep/run/model/structure.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/config/values.hpp"
#include "lockstep/tasks/task.hpp"

namespace lockstep::run {

bool same_setting(const std::string& key, const std::string& ours, const std::string& theirs) {
  const auto items = [&](const std::string& value) {
    return config::parse_override(key + '=' + value).value.items;
  };
  const auto same = [](const std::string& a, const std::string& b) {
    const auto x = config::to_number(a);
    const auto y = config::to_number(b);
    // Peers round their statistics, and an epsilon is small throughout.
    return x && y ? std::abs(*x - *y) <= std::min(1e-4, 0.01 * std::abs(*x)) : a == b;
  };
  return std::ranges::equal(items(ours), items(theirs), same);
}

store::Facts structure_of(const config::Recipe& recipe) {
  store::Facts structure = tasks::make_task(recipe, {1})->implied_structure();
  for (const auto& [key, value, origin] : config::parse_yaml(recipe.yaml(), "the recipe")) {
    if (recipe.key(key).binding == config::Binding::none) continue;
    const std::string items = config::join(value.items, ",");
    structure.emplace(key, value.list ? '[' + items + ']' : items);
  }
  return structure;
}

std::vector<std::string> require_structure(const config::Recipe& recipe,
                                           const store::Facts& trained, bool fine_tuning,
                                           bool only_backbone) {
  std::vector<std::string> notes;
  std::vector<std::string> remedies;
  for (const auto& [key, ours] : structure_of(recipe)) {
    const auto theirs = trained.find(key);
    if (theirs == trained.end() || same_setting(key, ours, theirs->second)) continue;
    if (fine_tuning && (only_backbone || recipe.key(key).binding != config::Binding::strict)) {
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
