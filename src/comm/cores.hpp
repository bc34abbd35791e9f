#pragma once

#include <bitset>
#include <cstdint>
#include <filesystem>
#include <span>

namespace lockstep::comm {

/// The tightest limit on CPU time among a process's control groups.
struct CpuQuota {
  /// 0 for no limit.
  double cores = 0;
  /// Equal for processes that draw on the same limit.
  std::uint64_t group = 0;
};

/// What a process may run on. Plain bytes, so that ranks can exchange it.
struct CpuAllowance {
  std::bitset<4096> mask;
  CpuQuota quota;
};

/// Reads version 1 and 2 control groups from the proc and sys folders below `root`.
CpuQuota read_cpu_quota(const std::filesystem::path& root = "/");

CpuAllowance own_cpu_allowance();

/// The whole cores that fall to `mine` when all processes of `host`, itself included, split each
/// core and each quota equally. At least 1.
int share_of_cores(const CpuAllowance& mine, std::span<const CpuAllowance> host);

}  // namespace lockstep::comm
