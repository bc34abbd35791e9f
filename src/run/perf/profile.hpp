#pragma once

#include <string>
#include <vector>

#include "lockstep/device/limits.hpp"
#include "lockstep/graph/plan.hpp"

namespace lockstep::run {

/// One step's launches on one rank.
using Timeline = std::vector<graph::TimedLaunch>;

/// The time of each kind of launch, and of the slowest shapes, beside the least that their bytes
/// and their arithmetic would allow.
std::string profile_table(const Timeline& timeline, const device::Limits& limits);

/// One rank's events of a Chrome trace, as a JSON array.
std::string trace_events(const Timeline& timeline, int rank);
/// The whole trace, from every rank's events.
std::string chrome_trace(const std::vector<std::string>& events);

}  // namespace lockstep::run
