#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "lockstep/comm/world.hpp"

// What is checked of a job's ranks before they work together.

namespace lockstep::run {

/// "rank 0 on a has X, but rank 2 on b has Y", if the ranks' `values` are not all equal. Of values
/// of several lines, it shows the first that differs.
std::optional<std::string> disagreement(std::span<const std::string> values,
                                        std::span<const std::string> hosts);

/// Collective. Throws BadInput on all ranks unless all pass the same `value`.
void require_agreement(comm::World& world, std::string_view subject, const std::string& value,
                       std::string_view remedy);

/// A warning, if any ranks have the same GPU. `gpus` holds each rank's DeviceInfo::uuid.
std::optional<std::string> gpu_sharing(std::span<const std::string> gpus,
                                       std::span<const std::string> hosts);

}  // namespace lockstep::run
