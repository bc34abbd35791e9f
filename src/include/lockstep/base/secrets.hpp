#pragma once

#include <string>
#include <string_view>

namespace lockstep {

inline constexpr std::string_view kHiddenSecret = "***";

/// `text` with kHiddenSecret for the user and password of each address in it, and for the values in
/// its query. Values that only switch something on or off stay.
std::string without_secrets(std::string_view text);

}  // namespace lockstep
