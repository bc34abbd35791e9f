#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>

namespace lockstep::run {

constexpr std::size_t minus_or_zero(std::size_t total, std::size_t part) {
  return total - std::min(total, part);
}

/// What all ranks of this host together may still take, within the limits of its cgroup and of
/// Slurm.
std::size_t spare_host_memory(const std::filesystem::path& root = "/");

/// What this process may still take within `ulimit -v` and `ulimit -d`, once it has started its
/// own few threads and `threads` more.
std::size_t spare_address_space(int threads);

}  // namespace lockstep::run
