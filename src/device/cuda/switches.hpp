#pragma once

#include <cstdlib>
#include <string_view>

#include "lockstep/base/error.hpp"

namespace lockstep::device::cuda {

/// An environment variable's value, which is empty if it is not set.
inline std::string_view setting_of(const char* variable) {
  const char* setting = std::getenv(variable);
  return setting == nullptr ? "" : setting;
}

/// Whether a variable is 0, which turns a feature off.
inline bool turned_off(const char* variable) {
  const std::string_view setting = setting_of(variable);
  if (setting.empty() || setting == "0" || setting == "1") return setting == "0";
  throw BadInput("{} is '{}', and must be 0 or 1", variable, setting);
}

}  // namespace lockstep::device::cuda
