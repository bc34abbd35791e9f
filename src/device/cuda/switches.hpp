#pragma once

#include <cstdlib>
#include <string_view>

namespace lockstep::device::cuda {

/// Whether an environment variable is 0, which turns a feature off.
inline bool turned_off(const char* variable) {
  const char* setting = std::getenv(variable);
  return setting != nullptr && std::string_view(setting) == "0";
}

}  // namespace lockstep::device::cuda
