#pragma once

#include <memory>

#include "lockstep/comm/transport.hpp"

namespace lockstep::comm {

/// One rank's use of a channel.
struct Usage {
  /// Time inside collectives, which includes waiting for a rank that comes later.
  double seconds = 0;
  double collectives = 0;
  /// Sent to other ranks.
  double bytes = 0;
};

struct ChannelUsage {
  Usage statistics;
  /// A collective's seconds count only from the last exchange of statistics that ended during it:
  /// until then, the backward pass was hiding it.
  Usage gradients;
};

/// A Transport that counts and times what goes through it, in replayed CUDA graphs too.
class Meter : public Transport {
 public:
  /// The totals so far. Waits for the device.
  virtual ChannelUsage usage() const = 0;
};

/// `transport` and `device` must outlive the meter. On one rank it counts nothing, at no cost.
std::unique_ptr<Meter> meter(Transport& transport, device::Device& device, int rank, int ranks);

/// What a rank sends in a ring all-reduce of `bytes`.
constexpr std::size_t all_reduce_traffic(std::size_t bytes, int ranks) {
  return 2 * bytes * (ranks - 1) / ranks;
}

}  // namespace lockstep::comm
