#include "comm/nccl_settings.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "lockstep/comm/transport.hpp"

namespace lockstep::comm {
namespace {

std::size_t distinct(std::span<const std::string> names) {
  return std::set(names.begin(), names.end()).size();
}

}  // namespace

bool shares_gpus(const GpuPlacement& placement) {
  return distinct(placement.gpus) < placement.gpus.size();
}

bool can_overlap(const NcclVersions& versions) {
  return versions.nccl >= 22700 && versions.driver >= 12090;
}

std::size_t gpu_buffer_bytes(int ranks) {
  // NCCL's default buffers for one link of one channel, and its own state and kernels.
  constexpr std::size_t kLink = std::size_t{12} << 20U;
  constexpr std::size_t kState = std::size_t{256} << 20U;
  // A ring, a tree, and each peer on the host. Peers on other hosts share their buffers.
  const int links = 1 + 3 + std::min(ranks, 8) - 1;
  return ranks == 1 ? 0 : kState + kLink * links * (kStatisticsChannels + kGradientChannels);
}

NcclSettings nccl_settings(const GpuPlacement& placement, int rank, bool overlap) {
  // Mixing adds two events to each captured collective. The transport has no need of it, since it
  // waits for any replay before it launches from the host.
  NcclSettings settings{.defaults = {{"NCCL_GRAPH_MIXING_SUPPORT", "0"}}};
  // Connect at once: an algorithm would else take its memory after the model has been fitted.
  settings.defaults["NCCL_RUNTIME_CONNECT"] = "0";
  // Without this, kernels of two communicators can start in different orders and deadlock.
  if (overlap) settings.defaults["NCCL_LAUNCH_ORDER_IMPLICIT"] = "1";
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
