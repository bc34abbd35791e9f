#pragma once

#include <map>
#include <string>

namespace lockstep::data {

/// The version, by name, of each library whose arithmetic decides a sample's pixels.
std::map<std::string, std::string> pixel_libraries();

}  // namespace lockstep::data
