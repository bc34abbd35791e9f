#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/base/shape.hpp"
#include "lockstep/config/key.hpp"
#include "lockstep/config/settings.hpp"

namespace lockstep::config {

std::string join(const std::vector<std::string>& items, std::string_view separator);

/// "true" or "false", for any of YAML's spellings.
std::optional<std::string> to_flag(const std::string& text);
/// Finite decimal numbers only.
std::optional<double> to_number(std::string_view text);
/// Accepts `1e3` and `1000.0` too.
std::optional<Index> to_integer(std::string_view text);

/// The setting's value in its one spelling. Throws BadInput if it does not fit the key.
Value checked(const Key& key, const Setting& setting);

/// A checked value as YAML, on one line.
std::string to_yaml(const Key& key, const Value& value);

}  // namespace lockstep::config
