#include "lockstep/tools/doctor/links.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <sstream>

#include "lockstep/base/stopwatch.hpp"
#include "lockstep/comm/gather.hpp"
#include "lockstep/device/kernels/copy.hpp"

#include "tools/doctor/routes.hpp"

namespace lockstep::tools {
namespace {

constexpr auto kChannel = comm::Channel::gradients;
constexpr Index kSmallMessage = 256;
constexpr Range kRepeats{4, 1024};
constexpr Range kLargeMessage{Index{32} << 10, Index{32} << 20};
constexpr double kLatencySeconds = 0.05;
constexpr double kBandwidthSeconds = 0.15;
/// A transfer opens with a handshake, which must be a small part of it.
constexpr double kLatenciesPerTransfer = 20;
constexpr std::size_t kSamples = 3;
/// A transfer that takes this long is timed only once.
constexpr double kLongSeconds = 2;

/// Some ranks' search for an amount of work that takes `enough` seconds.
struct Trial {
  std::vector<int> ranks;
  double enough = 0;
  Index amount = 0;
  /// Seconds for each unit of the amount, sorted.
  std::vector<double> samples;
  bool done = false;

  void record(double seconds, Index most) {
    if (seconds < enough && amount < most) {
      amount = std::min(most, 4 * amount);
      samples.clear();
      return;
    }
    samples.push_back(seconds / static_cast<double>(amount));
    std::ranges::sort(samples);
    done = samples.size() == kSamples || seconds > kLongSeconds;
  }
  double median() const { return samples[samples.size() / 2]; }
};

/// Partners stand next to each other.
std::vector<int> paired_ranks(const Hosts& hosts, const Link& link) {
  const std::vector<int>& first = hosts[link.first].ranks;
  const std::vector<int>& second = hosts[link.second].ranks;
  if (link.within_host()) return {first.begin(), first.begin() + std::ssize(first) / 2 * 2};
  std::vector<int> ranks;
  for (std::size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
    ranks.insert(ranks.end(), {first[i], second[i]});
  }
  return ranks;
}

std::byte mark_of(int rank) {
  return static_cast<std::byte>(1 + rank % 255);
}

class Gauge {
 public:
  Gauge(comm::World& world, const Hosts& hosts, comm::Transport& transport, device::Device& device)
      : world_(&world),
        hosts_(&hosts),
        transport_(&transport),
        device_(&device),
        out_(device.allocate(kLargeMessage.end)),
        in_(device.allocate(std::max(kLargeMessage.end, kSmallMessage * world.size()))) {
    device::fill_bytes(device.queue(), out_.get(), mark_of(world.rank()), kLargeMessage.end);
  }

  double collective_latency() {
    std::vector<Trial> all{{.ranks = std::vector<int>(world_->size()), .enough = kLatencySeconds}};
    std::iota(all[0].ranks.begin(), all[0].ranks.end(), 0);
    complete(all, kRepeats, [&](Index repeats) {
      for (Index i = 0; i < repeats; ++i) {
        transport_->all_gather(device_->queue(), kChannel, out_.get(), in_.get(), kSmallMessage);
      }
    });
    return all[0].median();
  }

  /// Measures links that share no host, and appends them to `measured`.
  void measure(std::vector<Link> round, std::vector<Link>& measured) {
    std::vector<Trial> small;
    int partner = -1;
    for (const Link& link : round) {
      const std::vector<int> ranks = paired_ranks(*hosts_, link);
      const auto own = std::ranges::find(ranks, world_->rank());
      if (own != ranks.end()) partner = ranks[(own - ranks.begin()) ^ 1];
      small.push_back({.ranks = ranks, .enough = kLatencySeconds});
    }
    std::vector<Trial> large = small;
    if (partner >= 0) check_delivery(partner);
    complete(small, kRepeats, [&](Index repeats) {
      for (Index i = 0; i < repeats; ++i) trade(partner, kSmallMessage);
    });
    for (std::size_t i = 0; i < round.size(); ++i) {
      round[i].latency = small[i].median();
      large[i].enough =
          std::clamp(kLatenciesPerTransfer * round[i].latency, kBandwidthSeconds, kLongSeconds);
    }
    complete(large, kLargeMessage, [&](Index bytes) { trade(partner, bytes); });
    for (std::size_t i = 0; i < round.size(); ++i) {
      const std::size_t pairs = round[i].within_host() ? 1 : large[i].ranks.size() / 2;
      round[i].bandwidth = static_cast<double>(pairs) / large[i].median();
      measured.push_back(round[i]);
    }
  }

  /// For each host, what carried the messages of `work`.
  std::vector<std::set<std::string>> carriers_of(const std::function<void()>& work) {
    sent_ = 0;
    const Counters before = read_counters();
    work();
    const std::vector<double> sent = comm::gather_values(*world_, sent_);
    double by_host = 0;
    for (const int rank : host_of(*hosts_, world_->rank()).ranks) by_host += sent[rank];
    const auto all =
        world_->all_gather(by_host > 0 ? listed(carriers(before, read_counters(), by_host)) : "");

    std::vector<std::set<std::string>> result;
    for (const Host& host : *hosts_) {
      std::istringstream names(all[host.ranks.front()]);
      result.emplace_back();
      for (std::string name; std::getline(names >> std::ws, name, ',');) result.back().insert(name);
    }
    return result;
  }

  bool intact() const { return intact_; }

 private:
  /// All ranks follow all trials, so they agree on amounts and on the end.
  void complete(std::vector<Trial>& trials, Range amounts, const std::function<void(Index)>& work) {
    for (Trial& trial : trials) trial.amount = amounts.begin;
    world_->barrier();
    while (!std::ranges::all_of(trials, &Trial::done)) {
      const auto own = std::ranges::find_if(trials, [&](const Trial& trial) {
        return !trial.done && std::ranges::count(trial.ranks, world_->rank()) > 0;
      });
      const Stopwatch watch;
      if (own != trials.end()) work(own->amount);
      device_->synchronize();
      const std::vector<double> seconds = comm::gather_values(*world_, watch.seconds());
      for (Trial& trial : trials) {
        double longest = 0;
        for (const int rank : trial.ranks) longest = std::max(longest, seconds[rank]);
        if (!trial.done) trial.record(longest, amounts.end);
      }
    }
  }

  void trade(int partner, std::size_t bytes) {
    const comm::Send send{partner, out_.get(), bytes};
    const comm::Receive receive{partner, in_.get(), bytes};
    transport_->exchange(device_->queue(), kChannel, {&send, 1}, {&receive, 1});
    sent_ += static_cast<double>(bytes);
  }

  /// This also opens the connection, which is then not timed.
  void check_delivery(int partner) {
    std::vector<std::byte> received(kLargeMessage.begin);
    device_->upload(in_.get(), received);
    trade(partner, received.size());
    device_->download(received, in_.get());
    intact_ = intact_ && std::ranges::count(received, mark_of(partner)) == std::ssize(received);
  }

  comm::World* world_;
  const Hosts* hosts_;
  comm::Transport* transport_;
  device::Device* device_;
  device::Memory out_;
  device::Memory in_;
  double sent_ = 0;
  bool intact_ = true;
};

}  // namespace

std::vector<std::vector<Link>> ring_rounds(std::size_t hosts) {
  std::vector<std::vector<Link>> rounds(3);
  for (std::size_t host = 0; host + 1 < hosts; ++host) rounds[host % 2].push_back({host, host + 1});
  if (hosts > 2) rounds[1 + hosts % 2].push_back({0, hosts - 1});
  std::erase_if(rounds, [](const auto& round) { return round.empty(); });
  return rounds;
}

Links measure_links(comm::World& world, const Hosts& hosts, comm::Transport& transport,
                    device::Device& device) {
  Links links{.library = transport.describe()};
  if (world.size() == 1) return links;

  Gauge gauge(world, hosts, transport, device);
  std::vector<Link> inner;
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    if (hosts[host].ranks.size() > 1) inner.push_back({host, host});
  }
  links.loopback =
      std::ranges::any_of(gauge.carriers_of([&] { gauge.measure(inner, links.within); }),
                          [](const auto& names) { return names.contains("lo"); });
  links.carriers = gauge.carriers_of([&] {
    for (const auto& round : ring_rounds(hosts.size())) gauge.measure(round, links.between);
  });
  for (auto& names : links.carriers) names.erase("lo");
  links.collective_latency = gauge.collective_latency();
  links.intact = !world.any(!gauge.intact());
  return links;
}

const Link& slowest(const std::vector<Link>& links) {
  return *std::ranges::min_element(links, {}, &Link::bandwidth);
}

}  // namespace lockstep::tools
