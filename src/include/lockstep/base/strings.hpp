#pragma once

#include <string>
#include <string_view>

namespace lockstep {

/// Only ASCII letters change, whatever the locale.
std::string lower_case(std::string text);

/// Without the spaces, tabs and no-break spaces around it, nor any of the characters in `also`.
std::string_view trimmed(std::string_view text, std::string_view also = "");

}  // namespace lockstep
