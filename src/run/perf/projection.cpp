#include "lockstep/run/perf/projection.hpp"

namespace lockstep::run {

StepSplit project_step(const graph::Footprint& step, int ranks, double compute,
                       const Interconnect& link) {
  constexpr double kLaunchSeconds = 6.6e-6;
  const double latency = kLaunchSeconds + (ranks - 1) * link.hop_seconds;
  const auto usage = [&](const graph::ChannelUse& use) -> comm::Usage {
    const auto collectives = static_cast<double>(use.collectives);
    const auto bytes = static_cast<double>(use.bytes_sent);
    return {collectives * latency + bytes / link.bytes_per_second, collectives, bytes};
  };
  StepSplit split{
      .compute = compute, .statistics = usage(step.statistics), .gradients = usage(step.gradients)};
  split.hide_gradients();
  return split;
}

}  // namespace lockstep::run
