#pragma once

#include <memory>
#include <vector>

#include "lockstep/device/cuda/runtime.hpp"

namespace lockstep::device::cuda {

/// What a device's programs share when they decide whether to replay.
struct ReplayHooks {
  /// As Device::share_decisions and Device::on_slow_launches.
  FirstOfRanks first;
  std::function<void(const std::string&)> tell;
};

/// The first run launches everything from the host, which lets the libraries load kernels and open
/// connections. The second is captured as a CUDA graph, which that run and all later ones replay.
/// If the capture fails, or with LOCKSTEP_CUDA_GRAPHS=0, every run is like the first.
std::unique_ptr<Program> make_program(std::shared_ptr<Streams> streams,
                                      std::shared_ptr<ReplayHooks> hooks,
                                      std::vector<Launch> launches);

}  // namespace lockstep::device::cuda
