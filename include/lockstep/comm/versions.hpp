#pragma once

#include <map>
#include <string>

#include "lockstep/device/device.hpp"

namespace lockstep::comm {

/// Of the libraries that carry messages for a back end, by name.
std::map<std::string, std::string> library_versions(device::Backend backend);

}  // namespace lockstep::comm
