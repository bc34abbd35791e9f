#include "lockstep/tools/doctor/prediction.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "lockstep/base/stopwatch.hpp"
#include "lockstep/comm/gather.hpp"
#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/run/recipe/recipe.hpp"

namespace lockstep::tools {
namespace {

/// On CUDA, the second step captures the graph.
constexpr Index kWarmUpSteps = 2;
constexpr Index kMostSteps = 50;
constexpr double kTimedSeconds = 3;

/// To or from other ranks: those of `host`, then the rest.
template <class Transfer>
std::array<double, 2> bytes_by_distance(std::span<const Transfer> transfers, const Host& host,
                                        int rank) {
  std::array<double, 2> bytes{};
  for (const Transfer& transfer : transfers) {
    if (transfer.peer == rank) continue;
    bytes[std::ranges::binary_search(host.ranks, transfer.peer) ? 0 : 1] +=
        static_cast<double>(transfer.bytes);
  }
  return bytes;
}

double transfer_seconds(double bytes, const std::vector<Link>& links) {
  return links.empty() ? 0 : bytes / slowest(links).bandwidth;
}

run::StepSplit longest_parts(const std::vector<run::RankSplit>& ranks) {
  run::StepSplit longest;
  const auto raise = [](comm::Usage& usage, const comm::Usage& other) {
    usage = {std::max(usage.seconds, other.seconds), std::max(usage.collectives, other.collectives),
             std::max(usage.bytes, other.bytes)};
  };
  for (const run::RankSplit& rank : ranks) {
    longest.data = std::max(longest.data, rank.step.data);
    longest.compute = std::max(longest.compute, rank.step.compute);
    raise(longest.statistics, rank.step.statistics);
    raise(longest.gradients, rank.step.gradients);
  }
  return longest;
}

}  // namespace

Recorder::Recorder(const Hosts& hosts, int rank, bool nccl)
    : host_(&host_of(hosts, rank)), rank_(rank), nccl_(nccl) {
  for (const Host& host : hosts) ranks_ += static_cast<int>(host.ranks.size());
}

void Recorder::all_gather(const device::Queue& queue, comm::Channel channel, const void* send,
                          void* receive, std::size_t bytes) {
  if (bytes == 0) return;
  auto* all = static_cast<std::byte*>(receive);
  std::byte* own = all + rank_ * bytes;
  if (own != send) device::copy_bytes(queue, send, own, bytes);
  if (rank_ > 0) device::fill_bytes(queue, all, {}, rank_ * bytes);
  if (rank_ + 1 < ranks_) device::fill_bytes(queue, own + bytes, {}, (ranks_ - rank_ - 1) * bytes);

  if (nccl_) return record_ring(channel, (ranks_ - 1) * bytes);
  const auto part = static_cast<double>(bytes);
  const auto here = static_cast<double>(host_->ranks.size());
  collectives_.push_back(
      {channel, part * (ranks_ - 1), part * (here - 1), part * here * (ranks_ - here)});
}

void Recorder::exchange(const device::Queue& queue, comm::Channel channel,
                        std::span<const comm::Send> sends,
                        std::span<const comm::Receive> receives) {
  auto own = sends.begin();
  for (const auto& [peer, data, bytes] : receives) {
    if (peer != rank_) {
      device::fill_bytes(queue, data, {}, bytes);
      continue;
    }
    own = std::ranges::find(own, sends.end(), rank_, &comm::Send::peer);
    if (own->data != data) device::copy_bytes(queue, own->data, data, bytes);
    ++own;
  }
  const auto out = bytes_by_distance(sends, *host_, rank_);
  const auto in = bytes_by_distance(receives, *host_, rank_);
  collectives_.push_back({channel, out[0] + out[1], std::max(out[0], in[0]),
                          std::max(out[1], in[1]) * static_cast<double>(host_->ranks.size())});
}

void Recorder::all_reduce(const device::Queue& /*queue*/, comm::Channel channel, void* /*data*/,
                          Index count, DType dtype) {
  record_ring(channel, comm::all_reduce_traffic(count * size_of(dtype), ranks_));
}

void Recorder::record_ring(comm::Channel channel, std::size_t bytes) {
  const auto hop = static_cast<double>(bytes);
  const auto here = std::ssize(host_->ranks);
  collectives_.push_back({channel, hop, here > 1 ? hop : 0, here < ranks_ ? hop : 0});
}

std::vector<Collective> Recorder::take() {
  std::vector<Collective> taken = std::exchange(collectives_, {});
  return ranks_ > 1 ? taken : std::vector<Collective>();
}

run::StepSplit with_exchange(run::StepSplit alone, const std::vector<Collective>& collectives,
                             const Links& links, bool overlaps) {
  run::StepSplit step = alone;
  for (const Collective& collective : collectives) {
    comm::Usage& usage =
        collective.channel == comm::Channel::gradients ? step.gradients : step.statistics;
    usage.seconds += links.collective_latency +
                     std::max(transfer_seconds(collective.within_host, links.within),
                              transfer_seconds(collective.between_hosts, links.between));
    usage.collectives += 1;
    usage.bytes += collective.sent;
  }
  if (overlaps) step.hide_gradients();
  // The loader works on during exchanges.
  step.data = std::max(0.0, step.data - step.exchange());
  return step;
}

run::BenchReport bench_share(run::Job job, const run::BenchOptions& options) {
  Hosts hosts{{.ranks = std::vector<int>(options.ranks.value_or(1))}};
  std::iota(hosts[0].ranks.begin(), hosts[0].ranks.end(), 0);
  Recorder recorder(hosts, 0, /*nccl=*/true);
  job.stand_in = &recorder;
  return run::bench(job, options);
}

Prediction predict(const run::Job& job, const std::filesystem::path& recipe, const Hosts& hosts,
                   const Links& links) {
  comm::World& world = *job.world;
  Recorder recorder(hosts, world.rank(), !hosts.front().gpus.empty());
  run::Job alone = job;
  alone.stand_in = &recorder;

  std::vector<Collective> collectives;
  Index steps = 0;
  Stopwatch watch;
  const auto go_on = [&] {
    // A replayed graph calls no transport.
    if (auto latest = recorder.take(); !latest.empty()) collectives = std::move(latest);
    if (++steps <= kWarmUpSteps) watch.lap();
    return !world.any(watch.seconds() > kTimedSeconds);
  };
  const run::BenchReport report = run::bench(
      alone, {.recipe = recipe, .warmup = kWarmUpSteps, .steps = kMostSteps, .go_on = go_on});
  const double seconds = report.median() / 1000;
  const run::StepSplit own = with_exchange(
      {.data = seconds * report.waiting_share, .compute = seconds * (1 - report.waiting_share)},
      collectives, links, recorder.asynchronous());

  Prediction prediction{
      .lanes = report.lanes,
      .compression = run::load_recipe(world, recipe, job.overrides).text("gradients.compression")};
  for (const run::StepSplit& step : comm::gather_values(world, own)) {
    const auto rank = static_cast<int>(prediction.ranks.size());
    prediction.ranks.push_back(
        {host_of(hosts, rank).name, even_part(report.lanes, world.size(), rank).size(), step});
  }
  prediction.step = longest_parts(prediction.ranks);
  return prediction;
}

}  // namespace lockstep::tools
