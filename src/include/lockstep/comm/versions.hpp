#pragma once

#include <map>
#include <string>

#include "lockstep/device/device.hpp"

namespace lockstep::comm {

/// The version, by name, of each library that carries messages for `backend`.
std::map<std::string, std::string> library_versions(device::Backend backend);

}  // namespace lockstep::comm
