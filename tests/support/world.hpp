#pragma once

#include "lockstep/comm/world.hpp"

namespace lockstep::testing {

/// The one World of a *_mpi_test program.
comm::World& world();

}  // namespace lockstep::testing
