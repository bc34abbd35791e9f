#pragma once

#include <cstddef>

#include "lockstep/device/device.hpp"

namespace lockstep::graph {

class Graph;

struct ChannelUse {
  Index collectives = 0;
  /// Bytes sent to other ranks.
  std::size_t bytes_sent = 0;
};

/// What one run of a graph costs one rank.
struct Footprint {
  std::size_t arena_bytes = 0;
  /// The arithmetic of convolutions and matrix products; a multiply-add counts as two.
  double flops = 0;
  /// The bytes that each launch reads and writes, as if no cache kept any for the next.
  std::size_t device_bytes = 0;
  std::size_t launches = 0;
  ChannelUse statistics;
  ChannelUse gradients;
};

/// Plans `graph`, for any number of ranks, without allocating for it.
Footprint measure(Graph graph, device::Device& device);

}  // namespace lockstep::graph
