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

/// Environment variables that NCCL needs on `rank`.
struct NcclSettings {
  std::map<std::string, std::string> required;
  /// A user's own value wins over these.
  std::map<std::string, std::string> defaults;
};

NcclSettings nccl_settings(const GpuPlacement& placement, int rank);

}  // namespace lockstep::comm
