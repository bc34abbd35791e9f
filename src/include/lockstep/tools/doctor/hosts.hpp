#pragma once

#include <set>
#include <string>
#include <vector>

#include "lockstep/comm/network.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/device/device.hpp"
#include "lockstep/run/job/process.hpp"

namespace lockstep::tools {

struct Host {
  std::string name;
  std::vector<int> ranks;
  /// Hardware threads: all that it has, and those that some rank may use.
  int cores = 1;
  int usable_cores = 1;
  /// The threads of all the host's ranks together.
  int threads = 1;
  /// The binding of the host's first rank.
  run::Binding binding;
  /// The device models that the host's ranks use.
  std::set<std::string> devices;
  /// The identities of the host's GPUs that are in use.
  std::set<std::string> gpus;
  /// The versions of the build and the libraries; more than one entry if the host's ranks differ.
  std::set<std::string> versions;
  /// Without loopback, and with one address each.
  std::vector<comm::Interface> interfaces;
};

using Hosts = std::vector<Host>;

/// Collective. In the order of their first ranks.
Hosts survey_hosts(comm::World& world, const device::DeviceInfo& device, int threads);

const Host& host_of(const Hosts& hosts, int rank);

}  // namespace lockstep::tools
