#pragma once

#include <cstddef>
#include <filesystem>

namespace lockstep::device::cpu {

/// What the kernel could give without swapping, within the limit of this job's cgroup.
std::size_t available_host_memory(const std::filesystem::path& root = "/");

}  // namespace lockstep::device::cpu
