#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lockstep {

/// The folders, of either cgroup version, in which a limit of `controller` on this process may
/// stand: its group's, then each ancestor's. In a container only the last may exist.
std::vector<std::filesystem::path> cgroup_folders(const std::string& controller,
                                                  const std::filesystem::path& root = "/");

}  // namespace lockstep
