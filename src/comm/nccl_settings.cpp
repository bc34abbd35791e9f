#include "comm/nccl_settings.hpp"

#include <set>

#include <fmt/core.h>

namespace lockstep::comm {
namespace {

std::size_t distinct(std::span<const std::string> names) {
  return std::set(names.begin(), names.end()).size();
}

}  // namespace

bool shares_gpus(const GpuPlacement& placement) {
  return distinct(placement.gpus) < placement.gpus.size();
}

NcclSettings nccl_settings(const GpuPlacement& placement, int rank) {
  // Without this, kernels of two communicators can start in different orders and deadlock.
  NcclSettings settings{.defaults = {{"NCCL_LAUNCH_ORDER_IMPLICIT", "1"}}};
  if (!shares_gpus(placement)) return settings;

  // NCCL refuses two ranks of one host on one GPU, so each poses as a host on the network.
  settings.required["NCCL_HOSTID"] = fmt::format("{}-rank-{}", placement.hosts[rank], rank);
  if (distinct(placement.hosts) == 1) {
    settings.defaults["NCCL_SOCKET_IFNAME"] = "lo";
    settings.defaults["NCCL_IB_DISABLE"] = "1";
  }
  return settings;
}

}  // namespace lockstep::comm
