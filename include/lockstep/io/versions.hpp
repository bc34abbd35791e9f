#pragma once

#include <map>
#include <string>

namespace lockstep::io {

/// Of the libraries that read and write files, by name.
std::map<std::string, std::string> library_versions();

}  // namespace lockstep::io
