#pragma once

#include "lockstep/comm/transport.hpp"

namespace lockstep::comm {

/// Collective. Runs each kind of collective on both channels with known values, small and large,
/// and throws a Failure that names the first to deliver others.
void check_links(Transport& transport, device::Device& device, int rank, int ranks);

}  // namespace lockstep::comm
