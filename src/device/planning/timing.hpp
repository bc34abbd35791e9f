#pragma once

#include <functional>

#include "lockstep/device/device.hpp"

namespace lockstep::device {

/// The seconds that `work` takes as a launch of a Program, at best.
double time_in_program(Device& device, const std::function<void(const Queue&)>& work);

}  // namespace lockstep::device
