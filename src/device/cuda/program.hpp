#pragma once

#include <memory>
#include <vector>

#include "device/cuda/runtime.hpp"

namespace lockstep::device::cuda {

/// The first run launches everything from the host, which lets the libraries load kernels and open
/// connections. The second is captured as a CUDA graph, which that run and all later ones replay.
/// With LOCKSTEP_CUDA_GRAPHS=0, every run is like the first.
std::unique_ptr<Program> make_program(std::shared_ptr<Streams> streams,
                                      std::vector<Launch> launches);

}  // namespace lockstep::device::cuda
