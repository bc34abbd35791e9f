#pragma once

#include <map>
#include <string>

namespace lockstep::io {

/// The version, by name, of each library that reads or writes files.
std::map<std::string, std::string> library_versions();

}  // namespace lockstep::io
