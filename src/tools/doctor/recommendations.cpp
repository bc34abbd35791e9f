#include "tools/doctor/recommendations.hpp"

#include <algorithm>
#include <array>

#include "lockstep/base/format.hpp"

#include "tools/doctor/routes.hpp"

namespace lockstep::tools {
namespace {

using Advice = std::vector<std::string>;

/// Without a recipe to judge by: gigabit Ethernet is slow, and so is anything beyond one building.
constexpr double kSlowBandwidth = 2e9 / 8;
constexpr double kSlowLatency = 500e-6;
/// With a recipe to judge by: the share of a step from which the exchange is worth advice.
constexpr double kNotableExchange = 0.25;
/// Two measurements of one link can differ by nearly this factor on a busy host.
constexpr double kClearlyFaster = 2;

template <class Test>
const Host* first_host(const Hosts& hosts, const Test& test) {
  const auto found = std::ranges::find_if(hosts, test);
  return found == hosts.end() ? nullptr : &*found;
}

void check_hosts(const Hosts& hosts, Advice& advice) {
  const auto unlike = [&](const Host& host) {
    return host.devices.size() > 1 || host.versions.size() > 1 ||
           host.devices != hosts.front().devices || host.versions != hosts.front().versions;
  };
  if (const Host* host = first_host(hosts, unlike)) {
    advice.push_back(fmt::format(
        "A rank on {} has another device, build or library than rank 0, so results will depend on "
        "where ranks run. Use one build, and hosts of one kind.",
        host->name));
  }
  if (const Host* host = first_host(
          hosts, [](const Host& h) { return !h.gpus.empty() && h.gpus.size() < h.ranks.size(); })) {
    advice.push_back(fmt::format(
        "{} ranks share {} on {}. Start one rank for each GPU: mpirun --map-by ppr:{}:node.",
        host->ranks.size(), counted(std::ssize(host->gpus), "GPU"), host->name, host->gpus.size()));
  }
  if (const Host* host = first_host(hosts, [](const Host& h) {
        return h.binding.leaves_cores_idle(static_cast<int>(h.ranks.size()));
      })) {
    advice.push_back(
        fmt::format("mpirun has bound each rank to one core, so they use {} of the {} on {}. Give "
                    "mpirun --bind-to none.",
                    host->usable_cores, host->binding.offered, host->name));
  } else if (const Host* full =
                 first_host(hosts, [](const Host& h) { return h.threads > h.usable_cores; })) {
    const Index each = full->usable_cores / std::ssize(full->ranks);
    advice.push_back(
        fmt::format("{} threads compete for {} on {}. {}.", full->threads,
                    counted(full->usable_cores, "core"), full->name,
                    each > 0 ? fmt::format("Use --threads {}", each)
                             : "Start at most " + counted(full->usable_cores, "rank") + " there"));
  }
}

/// "eth0 on alpha and enp1s0 on beta".
std::string ends(const Hosts& hosts, const Link& link, const std::string& first,
                 const std::string& second) {
  const auto end = [&](const std::string& interface, std::size_t host) {
    return interface.empty() ? hosts[host].name : interface + " on " + hosts[host].name;
  };
  return end(first, link.first) + " and " + end(second, link.second);
}

/// Returns whether there is a faster network.
bool check_networks(const Diagnosis& diagnosis, Advice& advice) {
  const auto& [hosts, faults, links, networks, prediction] = diagnosis;
  if (networks.empty()) return false;
  const Link& link = slowest(links.between);
  const Network& best = *std::ranges::max_element(networks, {}, &Network::bandwidth);
  // Plain TCP may beat the library on one network, so that in use is judged by plain TCP as well.
  std::optional<double> present;
  for (const Network& network : networks) {
    if (!in_use(network, links, link)) continue;
    present = std::min(present.value_or(network.bandwidth), network.bandwidth);
  }
  if (best.bandwidth <= kClearlyFaster * std::max(link.bandwidth, present.value_or(0)))
    return false;
  advice.push_back(fmt::format(
      "Traffic takes the wrong interface: it goes through {} at {}, while {} reach {}. Add "
      "--network {}.",
      ends(hosts, link, listed(links.carriers[link.first]), listed(links.carriers[link.second])),
      bit_rate(link.bandwidth),
      ends(hosts, link, best.interfaces[link.first].name, best.interfaces[link.second].name),
      bit_rate(best.bandwidth), best.cidr));
  return true;
}

/// What the exchange costs and its remedy, or nothing if it costs little.
std::string exchange_advice(const Link& link, const std::optional<Prediction>& prediction,
                            const std::string& opening) {
  constexpr const char* kFewerHosts = "use fewer hosts or a larger batch";
  if (!prediction) {
    if (link.bandwidth >= kSlowBandwidth && link.latency <= kSlowLatency) return "";
    return fmt::format(
        "{}, {}. With a RECIPE, doctor tells what the link costs.", opening,
        link.bandwidth < kSlowBandwidth ? run::gradient_remedy("none") : kFewerHosts);
  }
  const run::StepSplit& step = prediction->step;
  if (step.exchange() < kNotableExchange * step.total()) return "";
  const bool gradients = step.gradients.seconds >= step.statistics.seconds;
  const double seconds = std::max(step.gradients.seconds, step.statistics.seconds);
  return fmt::format("The {} take {:.0f}% of a step. {}, {}.",
                     gradients ? "gradients" : "statistics", 100 * seconds / step.total(), opening,
                     gradients ? run::gradient_remedy(prediction->compression) : kFewerHosts);
}

void check_links(const Diagnosis& diagnosis, Advice& advice) {
  const auto& [hosts, faults, links, networks, prediction] = diagnosis;
  if (links.between.empty()) return;
  const bool avoidable = check_networks(diagnosis, advice);
  const Link& link = slowest(links.between);
  const std::string name = fmt::format("The link between {}", ends(hosts, link, "", ""));
  const double best = std::ranges::max(links.between, {}, &Link::bandwidth).bandwidth;
  if (best > 2 * kClearlyFaster * link.bandwidth) {
    advice.push_back(
        fmt::format("{} reaches {}, where another reaches {}. Check their cables and switch ports, "
                    "or leave out the host that has two slow links.",
                    name, bit_rate(link.bandwidth), bit_rate(best)));
  }
  const std::string remedy = exchange_advice(
      link, prediction, avoidable ? "If that network cannot be used" : "To lose less to it");
  if (remedy.empty()) return;
  advice.push_back(fmt::format("{} is slow: {}, with a latency of {}. {}", name,
                               bit_rate(link.bandwidth), duration(link.latency), remedy));
}

void check_recipe(const Prediction& prediction, Advice& advice) {
  using Kind = run::Bottleneck::Kind;
  const auto ranks = static_cast<int>(prediction.ranks.size());
  const bool even = prediction.lanes % ranks == 0;
  if (!even) {
    advice.push_back(fmt::format(
        "{0} lanes fall unevenly on {1} ranks, so some ranks wait. Use a rank count that divides "
        "{0}, such as -np {2}.",
        prediction.lanes, ranks, run::even_rank_count(prediction.lanes, ranks)));
  }
  const auto limit = run::find_bottleneck(prediction.ranks, prediction.compression);
  if (limit && limit->kind != Kind::network && (even || limit->kind != Kind::straggler)) {
    advice.push_back(limit->message);
  }
}

}  // namespace

std::vector<std::string> recommend(const Diagnosis& diagnosis) {
  Advice advice;
  for (const std::string& fault : diagnosis.faults) {
    advice.push_back(fmt::format("The self-check failed: {}. Do not train there.", fault));
  }
  check_links(diagnosis, advice);
  check_hosts(diagnosis.hosts, advice);
  if (diagnosis.prediction) check_recipe(*diagnosis.prediction, advice);
  return advice;
}

bool in_use(const Network& network, const Links& links, const Link& link) {
  return std::ranges::any_of(std::array{link.first, link.second}, [&](std::size_t host) {
    return links.carriers[host].contains(network.interfaces[host].name);
  });
}

}  // namespace lockstep::tools
