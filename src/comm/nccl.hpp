#pragma once

#include <memory>

#include "lockstep/comm/transport.hpp"

namespace lockstep::comm {

/// Collective; both arguments must outlive the transport.
std::unique_ptr<Transport> connect_nccl(World& world, device::Device& device);

}  // namespace lockstep::comm
