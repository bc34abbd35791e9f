#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/base/shape.hpp"
#include "lockstep/config/key.hpp"
#include "lockstep/config/settings.hpp"

namespace lockstep::config {

/// A checked value for every declared key. Asking for a key that is undeclared, without a value or
/// of another type is a mistake in Lockstep, and throws Failure.
class Recipe {
 public:
  /// Defaults, then `settings`, then `overrides` in their order. Throws BadInput, with the origin
  /// and a remedy, for a key that is unknown, repeated or missing and for a value that does not
  /// fit.
  Recipe(const std::vector<Key>& keys, const Settings& settings, const Settings& overrides = {});

  /// From YAML text and `KEY=VALUE` overrides.
  static Recipe parse(const std::vector<Key>& keys, const std::string& yaml,
                      const std::vector<std::string>& overrides = {});

  /// Applies one more override.
  void set(const Setting& setting);

  /// Whether the key is declared and has a value.
  bool has(std::string_view name) const;

  Index integer(std::string_view name) const;
  double number(std::string_view name) const;
  bool flag(std::string_view name) const;
  /// The text of any key that is no list, such as the word that a numeric key was given.
  const std::string& text(std::string_view name) const;
  std::vector<Index> integers(std::string_view name) const;
  std::vector<double> numbers(std::string_view name) const;
  const std::vector<std::string>& texts(std::string_view name) const;

  /// The value as YAML, or "(not set)".
  std::string spelling(std::string_view name) const;

  /// Where the value came from, to open a message with: "FILE:LINE", "--set" or "default".
  const std::string& origin(std::string_view name) const;

  const Key& key(std::string_view name) const { return entry(name).key; }

  /// Every value, in one spelling and order. Read again, it gives an equal recipe.
  std::string yaml() const;

  friend std::vector<std::string> differing_keys(const Recipe& before, const Recipe& after);

 private:
  struct Entry {
    Key key;
    Value value;
    std::string origin;
  };

  Entry* entry_for(const Setting& setting);
  void assign(Entry& entry, const Setting& setting);
  const Entry& entry(std::string_view name) const;
  const std::vector<std::string>& items(std::string_view name, Type type, bool list) const;

  std::map<std::string, Entry, std::less<>> entries_;
};

/// The keys whose values differ, sorted.
std::vector<std::string> differing_keys(const Recipe& before, const Recipe& after);
/// A line for each key whose value differs: "optimizer.lr: 0.1 -> 0.2".
std::vector<std::string> differences(const Recipe& before, const Recipe& after);

/// The one of `names` that `name` most resembles, or empty if none does.
std::string nearest(std::string_view name, const std::vector<std::string>& names);

}  // namespace lockstep::config
