#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/graph/variables.hpp"

namespace lockstep::config {
class Recipe;
struct Key;
}  // namespace lockstep::config

/// Recipe keys that pick variables by the start of their names.
namespace lockstep::nn {

/// From a list of PREFIX=VALUE.
class ByPrefix {
 public:
  ByPrefix() = default;
  /// Throws BadInput for an item of another form.
  ByPrefix(const config::Recipe& recipe, const std::string& key);

  /// The value of the longest prefix that `name` has, if it has one.
  std::optional<double> of(std::string_view name) const;
  /// Throws BadInput for a prefix that no variable has.
  void check(const graph::Variables& variables) const;

 private:
  std::string where_;
  std::vector<std::string> prefixes_;
  std::vector<double> values_;
};

/// `freeze.*`.
class Freezing {
 public:
  Freezing() = default;
  explicit Freezing(const config::Recipe& recipe);
  static std::vector<config::Key> keys();

  /// Whether anything is frozen in the update that follows `step` others.
  bool lasts_at(Index step) const { return !prefixes_.empty() && (!steps_ || step < *steps_); }
  bool lasts_forever() const { return !prefixes_.empty() && !steps_; }
  /// The first step that is like all later ones.
  Index end() const { return prefixes_.empty() ? 0 : steps_.value_or(0); }

  bool holds(std::string_view name) const;
  /// Throws BadInput for a prefix that no variable has, or if no parameter is left to train.
  void check(const graph::Variables& variables) const;

 private:
  std::string where_;
  std::vector<std::string> prefixes_;
  bool inverted_ = false;
  std::optional<Index> steps_;
};

}  // namespace lockstep::nn
