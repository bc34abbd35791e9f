#pragma once

#include <memory>
#include <string>

#include "lockstep/comm/transport.hpp"

namespace lockstep::comm {

/// Collective; both arguments must outlive the transport.
std::unique_ptr<Transport> connect_nccl(World& world, device::Device& device);

/// Empty in a build without CUDA.
std::string nccl_version();

}  // namespace lockstep::comm
