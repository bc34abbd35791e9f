#pragma once

#include <functional>

#include "lockstep/comm/transport.hpp"

namespace lockstep::testing {

/// Runs `work` for each rank on a thread of its own, joined by a transport in host memory. Rethrows
/// the first exception.
void on_thread_ranks(int ranks, const std::function<void(int rank, comm::Transport&)>& work);

}  // namespace lockstep::testing
