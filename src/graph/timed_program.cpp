#include "graph/timed_program.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "lockstep/device/kernels/span_clock.hpp"

namespace lockstep::graph {
namespace {

struct Stamps {
  std::uint64_t begin;
  std::uint64_t end;
};

}  // namespace

TimedProgram::TimedProgram(device::Device& device, std::vector<device::Launch> launches)
    : device_(&device), stamps_(device.allocate(launches.size() * sizeof(Stamps))) {
  auto* next = reinterpret_cast<Stamps*>(stamps_.get());
  for (device::Launch& launch : launches) {
    launch.run = [work = std::move(launch.run), stamps = next++](const device::Queue& queue) {
      device::stamp_time(queue, &stamps->begin);
      work(queue);
      device::stamp_time(queue, &stamps->end);
    };
  }
  program_ = device.compile(std::move(launches));
}

std::vector<TimedLaunch> TimedProgram::run(const std::vector<LoweredLaunch>& lowered) {
  if (lowered.empty()) return {};
  program_->run();
  std::vector<Stamps> stamps(lowered.size());
  device_->download(std::as_writable_bytes(std::span(stamps)), stamps_.get());
  const std::uint64_t first = std::ranges::min(stamps, {}, &Stamps::begin).begin;
  const auto seconds = [&](std::uint64_t time) { return 1e-9 * static_cast<double>(time - first); };
  std::vector<TimedLaunch> timed;
  for (const LoweredLaunch& launch : lowered) {
    const auto [begin, end] = stamps[timed.size()];
    timed.push_back({.name = launch.name,
                     .detail = launch.detail,
                     .stream = launch.stream,
                     .collective = launch.channel.has_value(),
                     .flops = launch.flops,
                     .bytes = launch.operand_bytes,
                     .bytes_sent = launch.bytes_sent,
                     .begin = seconds(begin),
                     .end = seconds(end)});
  }
  return timed;
}

}  // namespace lockstep::graph
