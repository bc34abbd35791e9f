#include "comm/cores.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <functional>
#include <string>

#include <sched.h>

#include "lockstep/base/cgroup.hpp"

namespace lockstep::comm {
namespace {

namespace fs = std::filesystem;

// No limit is written as "max" in version 2, which fails to parse, and as -1 in version 1.
double quota_in(const fs::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : 0;
}

}  // namespace

CpuQuota read_cpu_quota(const fs::path& root) {
  CpuQuota tightest;
  for (const fs::path& group : cgroup_folders("cpu", root)) {
    const double cores = quota_in(group);
    if (cores > 0 && (tightest.cores == 0 || cores <= tightest.cores)) {
      tightest = {cores, std::hash<std::string>{}(group)};
    }
  }
  return tightest;
}

CpuAllowance own_cpu_allowance() {
  CpuAllowance allowance{.quota = read_cpu_quota()};
  std::array<cpu_set_t, decltype(allowance.mask)().size() / CPU_SETSIZE> sets{};
  if (sched_getaffinity(0, sizeof(sets), sets.data()) == 0) {
    for (std::size_t cpu = 0; cpu < allowance.mask.size(); ++cpu) {
      allowance.mask[cpu] = CPU_ISSET_S(cpu, sizeof(sets), sets.data());
    }
  }
  return allowance;
}

int share_of_cores(const CpuAllowance& mine, std::span<const CpuAllowance> host) {
  const auto sharers = [&](const auto& shares) {
    return static_cast<double>(std::ranges::count_if(host, shares));
  };
  double share = 0;
  for (std::size_t cpu = 0; cpu < mine.mask.size(); ++cpu) {
    if (mine.mask[cpu]) share += 1 / sharers([&](const auto& other) { return other.mask[cpu]; });
  }
  if (mine.quota.cores > 0) {
    const auto same_group = [&](const auto& other) {
      return other.quota.group == mine.quota.group;
    };
    share = std::min(share, mine.quota.cores / sharers(same_group));
  }
  constexpr double kRounding = 1e-6;  // Six thirds are two.
  return std::max(1, static_cast<int>(share + kRounding));
}

}  // namespace lockstep::comm
