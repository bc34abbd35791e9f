#include "lockstep/graph/footprint.hpp"

#include "lockstep/graph/passes.hpp"

#include "graph/memory_plan.hpp"

namespace lockstep::graph {

Footprint measure(Graph graph, device::Device& device) {
  ready_for_device(graph, device.info());
  Lowering lower(graph, device, nullptr);
  lower.whole_graph();
  Footprint footprint{.arena_bytes = plan_memory(lower).bytes, .launches = lower.launches().size()};
  for (const LoweredLaunch& launch : lower.launches()) {
    footprint.flops += launch.flops;
    footprint.device_bytes += launch.operand_bytes + launch.extra_bytes;
    if (!launch.channel) continue;
    const bool gradients = launch.channel == comm::Channel::gradients;
    ChannelUse& use = gradients ? footprint.gradients : footprint.statistics;
    ++use.collectives;
    use.bytes_sent += launch.bytes_sent;
  }
  return footprint;
}

}  // namespace lockstep::graph
