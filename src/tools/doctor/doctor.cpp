#include "lockstep/tools/doctor.hpp"

#include <algorithm>
#include <functional>
#include <map>

#include "lockstep/base/activity.hpp"
#include "lockstep/run/job/hardware.hpp"
#include "lockstep/run/recipe/recipe_file.hpp"

#include "tools/doctor/recommendations.hpp"
#include "tools/doctor/routes.hpp"
#include "tools/doctor/self_check.hpp"

namespace lockstep::tools {
namespace {

using run::Log;

/// Of a long list of links, the slowest are shown.
constexpr std::size_t kMostLinksShown = 8;
constexpr std::size_t kMostNetworksMeasured = 8;

void show_hosts(const Hosts& hosts, Log& log) {
  log.info("\nHosts");
  std::map<std::string, std::set<std::string>> hosts_by_versions;
  for (const Host& host : hosts) {
    const std::string gpus = host.gpus.empty() ? "" : fmt::format("{} x ", host.gpus.size());
    log.info("  {}: {} with {} in all, on {} of {}, {}; {}{}", host.name,
             counted(std::ssize(host.ranks), "rank"), counted(host.threads, "thread"),
             host.usable_cores, counted(host.cores, "core"),
             host.binding.own < host.cores ? fmt::format("each bound to {}", host.binding.own)
                                           : "not bound",
             gpus, listed(host.devices));
    for (const comm::Interface& interface : host.interfaces) {
      log.info(
          "    {} {}{}", interface.name, interface.addresses.front(),
          interface.megabits > 0 ? ", nominally " + bit_rate(interface.megabits * 1e6 / 8) : "");
    }
    for (const std::string& versions : host.versions) hosts_by_versions[versions].insert(host.name);
  }
  log.info("\nVersions");
  for (const auto& [versions, names] : hosts_by_versions) {
    log.info("  {}{}", hosts_by_versions.size() > 1 ? listed(names) + ": " : "", versions);
  }
}

/// `routes` is what the library itself shows of them.
void show_links(const Hosts& hosts, const Links& links, const std::string& routes, Log& log) {
  log.info("\nLinks of {}{}", links.library, routes.empty() ? "" : " (" + routes + ")");
  for (std::vector<Link> some : {links.within, links.between}) {
    std::ranges::sort(some, {}, &Link::bandwidth);
    for (const Link& link : std::span(some).first(std::min(some.size(), kMostLinksShown))) {
      const auto end = [&](std::size_t host) {
        return fmt::format("{} ({})", hosts[host].name, describe_carriers(links.carriers[host]));
      };
      const std::string inner = fmt::format("within {} ({})", hosts[link.first].name,
                                            links.loopback ? "TCP on lo" : "memory to memory");
      log.info("  {}: {} each way, latency {}",
               link.within_host() ? inner : end(link.first) + " to " + end(link.second),
               bit_rate(link.bandwidth), duration(link.latency));
    }
    if (some.size() > kMostLinksShown) {
      log.info("  and {} faster, up to {}", some.size() - kMostLinksShown,
               bit_rate(some.back().bandwidth));
    }
  }
  log.info("  a small exchange among all ranks: {}", duration(links.collective_latency));
}

void examine_device(const run::Job& job, device::Device& device, Diagnosis& diagnosis) {
  const ActivityScope activity("checking its device");
  const std::vector<std::string> faults = job.world->all_gather(self_check(device));
  job.log->info("\nSelf-check");
  for (int rank = 0; rank < job.world->size(); ++rank) {
    if (faults[rank].empty()) continue;
    diagnosis.faults.push_back(
        fmt::format("rank {} on {}: {}", rank, host_of(diagnosis.hosts, rank).name, faults[rank]));
    job.log->info("  {}", diagnosis.faults.back());
  }
  if (diagnosis.faults.empty()) {
    job.log->info("  A convolution and its gradients in {} are right on every rank.",
                  precision_name(device.info().native_dtype));
  }
}

void examine_links(const run::Job& job, device::Device& device, Diagnosis& diagnosis) {
  const ActivityScope activity("measuring links");
  const auto measure = [&](device::Device& on, const std::function<std::string()>& routes) {
    diagnosis.links =
        measure_links(*job.world, diagnosis.hosts, *comm::connect(*job.world, on), on);
    if (!diagnosis.links.intact)
      diagnosis.faults.push_back(diagnosis.links.library + " damages data");
    const std::vector<std::string> all = job.world->all_gather(routes());
    // On each host, the first rank speaks for all.
    std::set<std::string> distinct;
    for (const Host& host : diagnosis.hosts) distinct.insert(all[host.ranks.front()]);
    std::string text;
    for (const std::string& one : distinct) text += (text.empty() ? "" : "; ") + one;
    show_links(diagnosis.hosts, diagnosis.links, text, *job.log);
  };
  measure(*device::open_cpu({}), [] { return mpi_components(contents("/proc/self/maps")); });
  if (device.info().backend != device::Backend::cuda) return;
  const NcclLog nccl;
  measure(device, [&] { return nccl_routes(contents(nccl.path())); });
}

void examine_networks(const run::Job& job, Diagnosis& diagnosis) {
  const ActivityScope activity("measuring networks");
  const Hosts& hosts = diagnosis.hosts;
  const Link& link = slowest(diagnosis.links.between);
  job.log->info("\nNetworks of all hosts, by one TCP stream from {} to {}", hosts[link.first].name,
                hosts[link.second].name);
  diagnosis.networks = shared_networks(hosts);
  diagnosis.networks.resize(std::min(diagnosis.networks.size(), kMostNetworksMeasured));
  for (Network& network : diagnosis.networks) {
    network.bandwidth = measure_network(*job.world, hosts, link, network);
    job.log->info("  {} ({} to {}): {}{}", network.cidr, network.interfaces[link.first].name,
                  network.interfaces[link.second].name,
                  network.bandwidth > 0 ? bit_rate(network.bandwidth) : "no connection",
                  in_use(network, diagnosis.links, link) ? ", in use" : "");
  }
  if (diagnosis.networks.empty()) job.log->info("  none: the hosts are in different subnets");
}

/// The device is closed again, since a recipe may need all of its memory.
Diagnosis examine(const run::Job& job) {
  const int threads = job.threads.value_or(job.world->cores());
  const auto device = run::open_device(job, threads);
  Diagnosis diagnosis{.hosts = survey_hosts(*job.world, device->info(), threads)};
  show_hosts(diagnosis.hosts, *job.log);
  examine_device(job, *device, diagnosis);
  if (job.world->size() > 1) examine_links(job, *device, diagnosis);
  if (diagnosis.hosts.size() > 1) examine_networks(job, diagnosis);
  return diagnosis;
}

void show_prediction(const Prediction& prediction, bool with_data, Log& log) {
  const run::StepSplit& step = prediction.step;
  const auto row = [&](const char* name, double seconds, const std::string& detail) {
    log.info("  {:10}  {:>8}  {:3.0f}%  {}", name, duration(seconds), 100 * seconds / step.total(),
             detail);
  };
  const auto exchange = [&](const char* name, const comm::Usage& usage) {
    row(name, usage.seconds,
        fmt::format("{} sent in {:.0f} collectives{}", data_size(usage.bytes), usage.collectives,
                    usage.seconds == 0 && usage.bytes > 0 ? ", hidden by the backward pass" : ""));
  };
  double quickest = step.compute;
  for (const auto& rank : prediction.ranks) quickest = std::min(quickest, rank.step.compute);

  log.info("\nPredicted step: {}", duration(step.total()));
  row("data", step.data, with_data ? "waiting for the loader" : "not measured without --data");
  row("compute", step.compute, "on the slowest rank; the quickest takes " + duration(quickest));
  exchange("statistics", step.statistics);
  exchange("gradients", step.gradients);
  if (step.statistics.collectives == 0) return;
  log.info("Synchronising the statistics of batch norms and losses costs {:.1f}% of a step.",
           100 * step.statistics.seconds / step.total());
}

void show_recommendations(const std::vector<std::string>& advice, Log& log) {
  log.info("\nVerdict: {}",
           advice.empty() ? "all is well." : counted(std::ssize(advice), "thing") + " to change.");
  for (std::size_t i = 0; i < advice.size(); ++i) log.info("  {}. {}", i + 1, advice[i]);
}

}  // namespace

ExitCode doctor(const run::Job& job, const std::filesystem::path& recipe) {
  // A mistake in it should not have to wait for the measurements.
  const bool with_data =
      !recipe.empty() && !run::read_recipe(job, recipe, run::Use::trial).job.data.empty();
  Diagnosis diagnosis = examine(job);
  if (!recipe.empty() && diagnosis.faults.empty()) {
    job.log->info("\nTiming {} without its exchanges", recipe.string());
    run::Job chosen = job;
    chosen.backend = diagnosis.hosts[0].gpus.empty() ? device::Backend::cpu : device::Backend::cuda;
    diagnosis.prediction = predict(chosen, recipe, diagnosis.hosts, diagnosis.links);
    show_prediction(*diagnosis.prediction, with_data, *job.log);
  }
  show_recommendations(recommend(diagnosis), *job.log);
  return diagnosis.faults.empty() ? ExitCode::done : ExitCode::failure;
}

}  // namespace lockstep::tools
