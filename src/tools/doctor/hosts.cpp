#include "lockstep/tools/doctor/hosts.hpp"

#include <algorithm>
#include <sstream>

#include <sched.h>
#include <unistd.h>

#include "lockstep/comm/gather.hpp"
#include "lockstep/store/build.hpp"

namespace lockstep::tools {
namespace {

struct Processors {
  cpu_set_t allowed{};
  int online = 1;
  int threads = 1;
  run::Binding binding;
};

Processors own_processors(int threads) {
  Processors own{.online = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)),
                 .threads = threads,
                 .binding = run::cpu_binding()};
  sched_getaffinity(0, sizeof(own.allowed), &own.allowed);
  return own;
}

std::string own_versions(const device::DeviceInfo& device) {
  const store::Build& build = store::this_build();
  std::string text = fmt::format("lockstep {} (build {})", build.version, build.identity);
  for (const auto& [name, version] : device.libraries)
    text += fmt::format(", {} {}", name, version);
  return text;
}

std::string own_interfaces() {
  std::string text;
  for (const comm::Interface& interface : comm::host_interfaces()) {
    if (interface.loopback) continue;
    for (const std::string& address : interface.addresses) {
      text += fmt::format("{} {} {}\n", interface.name, address, interface.megabits);
    }
  }
  return text;
}

std::vector<comm::Interface> parse_interfaces(const std::string& text) {
  std::vector<comm::Interface> interfaces;
  std::istringstream words(text);
  for (comm::Interface next{.addresses = {""}};
       words >> next.name >> next.addresses[0] >> next.megabits;) {
    interfaces.push_back(next);
  }
  return interfaces;
}

}  // namespace

Hosts survey_hosts(comm::World& world, const device::DeviceInfo& device, int threads) {
  const auto names = world.all_gather(world.host());
  const auto models = world.all_gather(device.model);
  const auto gpus = world.all_gather(device.uuid);
  const auto versions = world.all_gather(own_versions(device));
  const auto interfaces = world.all_gather(own_interfaces());
  const auto processors = comm::gather_values(world, own_processors(threads));

  Hosts hosts;
  for (int rank = 0; rank < world.size(); ++rank) {
    auto host = std::ranges::find(hosts, names[rank], &Host::name);
    if (host == hosts.end()) {
      host = hosts.insert(host, {.name = names[rank],
                                 .cores = processors[rank].online,
                                 .threads = 0,
                                 .binding = processors[rank].binding,
                                 .interfaces = parse_interfaces(interfaces[rank])});
    }
    host->ranks.push_back(rank);
    host->threads += processors[rank].threads;
    host->devices.insert(models[rank]);
    host->versions.insert(versions[rank]);
    if (!gpus[rank].empty()) host->gpus.insert(gpus[rank]);
  }
  for (Host& host : hosts) {
    cpu_set_t usable{};
    for (const int rank : host.ranks) CPU_OR(&usable, &usable, &processors[rank].allowed);
    host.usable_cores = std::max(1, CPU_COUNT(&usable));
  }
  return hosts;
}

const Host& host_of(const Hosts& hosts, int rank) {
  return *std::ranges::find_if(
      hosts, [&](const Host& host) { return std::ranges::binary_search(host.ranks, rank); });
}

}  // namespace lockstep::tools
