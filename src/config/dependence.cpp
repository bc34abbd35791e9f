#include "lockstep/config/dependence.hpp"

#include <algorithm>

#include <fmt/ranges.h>

namespace lockstep::config {

bool Dependence::covers(const std::string& key) const {
  // A switch lies among the keys that it switches on.
  if (condition.words.starts_with(key + ' ')) return false;
  return std::ranges::any_of(keys, [&](const std::string& name) {
    return name.ends_with('.') ? key.starts_with(name) : key == name;
  });
}

Condition Conditions::is(const std::string& key, const Words& values) const {
  return {recipe->has(key) && std::ranges::count(values, recipe->text(key)) > 0,
          fmt::format("{} is {}", key, fmt::join(values, " or "))};
}

Condition Conditions::above(double least, const Words& keys) const {
  const auto exceeds = [&](const std::string& key) {
    return recipe->has(key) && recipe->number(key) > least;
  };
  return {std::ranges::any_of(keys, exceeds),
          fmt::format("{} is above {}", fmt::join(keys, " or "), least)};
}

Condition Conditions::given(const Words& keys) const {
  return {std::ranges::any_of(keys, [&](const std::string& key) { return recipe->has(key); }),
          fmt::format("{} is set", fmt::join(keys, " or "))};
}

}  // namespace lockstep::config
