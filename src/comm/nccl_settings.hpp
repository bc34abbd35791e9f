#pragma once

#include <map>
#include <span>
#include <string>

namespace lockstep::comm {

/// Where the ranks are, in rank order.
struct GpuPlacement {
  std::span<const std::string> hosts;
  std::span<const std::string> gpus;
};

/// Whether any two ranks have the same GPU.
bool shares_gpus(const GpuPlacement& placement);

/// As the libraries count: 22809 for NCCL 2.28.9, and 12090 for a driver of CUDA 12.9.
struct NcclVersions {
  int nccl = 0;
  int driver = 0;
};

/// Whether two communicators' kernels can run side by side in a graph, and cannot deadlock. Before
/// these versions, NCCL keeps them in order by making each wait for the end of the last.
bool can_overlap(const NcclVersions& versions);

/// The most channels of each communicator. A channel takes a multiprocessor while it works, and
/// buffers for each peer: NVSwitch's 32 would come to 2.6 GiB a communicator on eight GPUs.
inline constexpr int kStatisticsChannels = 2;
inline constexpr int kGradientChannels = 8;

/// Environment variables that NCCL needs on `rank`.
struct NcclSettings {
  std::map<std::string, std::string> required;
  /// A user's own value wins over these.
  std::map<std::string, std::string> defaults;
};

NcclSettings nccl_settings(const GpuPlacement& placement, int rank, bool overlap);

}  // namespace lockstep::comm
