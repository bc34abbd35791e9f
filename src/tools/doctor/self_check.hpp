#pragma once

#include <string>

#include "lockstep/device/device.hpp"

namespace lockstep::tools {

/// Runs the three passes of a convolution over two lanes, in the device's own precision, and
/// compares them with plain loops. Returns what is wrong, or nothing.
std::string self_check(device::Device& device);

}  // namespace lockstep::tools
