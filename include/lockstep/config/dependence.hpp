#pragma once

#include <string>
#include <vector>

#include "lockstep/config/recipe.hpp"

namespace lockstep::config {

struct Condition {
  bool holds = false;
  /// To follow "unless": "schedule.kind is step".
  std::string words;
};

/// Keys that have an effect only under a condition. Otherwise a value other than the default is
/// refused from the command line, and reported if a file gives it.
struct Dependence {
  /// A name that ends with a dot stands for all keys below it.
  std::vector<std::string> keys;
  Condition condition;

  bool covers(const std::string& key) const;
};

/// Puts questions to a recipe. A key that it lacks meets no condition, and of several keys one is
/// enough.
struct Conditions {
  using Words = std::vector<std::string>;

  const Recipe* recipe = nullptr;

  Condition is(const std::string& key, const Words& values) const;
  Condition above(double least, const Words& keys) const;
  Condition positive(const Words& keys) const { return above(0, keys); }
  Condition given(const Words& keys) const;
};

}  // namespace lockstep::config
