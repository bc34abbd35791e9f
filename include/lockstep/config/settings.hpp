#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::config {

/// A value as it was written: nothing, one item, or a list of items.
struct Value {
  std::vector<std::string> items;
  bool list = false;

  bool is_null() const { return !list && items.empty(); }
  friend bool operator==(const Value&, const Value&) = default;
};

/// One key with its value, not yet checked. Whatever yields these can serve as a recipe.
struct Setting {
  /// A dotted path, such as "optimizer.lr".
  std::string key;
  Value value;
  /// For messages: "FILE:LINE" or "--set".
  std::string origin;
};

using Settings = std::vector<Setting>;

/// Flattens YAML whose keys are nested, dotted or both. `source` names the text in messages.
Settings parse_yaml(const std::string& yaml, std::string_view source);

/// One `--set KEY=VALUE`. VALUE is taken as it stands unless it opens with a bracket or a quote.
Setting parse_override(std::string_view assignment);

}  // namespace lockstep::config
