#pragma once

#include <string>
#include <string_view>

#include <yaml-cpp/yaml.h>

namespace lockstep::config {

/// The one document in `yaml`. Throws BadInput, with the line in `source` and the likely cause.
YAML::Node load_yaml(const std::string& yaml, std::string_view source);

}  // namespace lockstep::config
