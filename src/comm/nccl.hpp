#pragma once

#include <memory>
#include <string>

#include "lockstep/comm/transport.hpp"

namespace lockstep::comm {

/// As `connect`.
std::unique_ptr<Transport> connect_nccl(World& world, device::Device& device);

/// Empty in a build without CUDA.
std::string nccl_version();

}  // namespace lockstep::comm
