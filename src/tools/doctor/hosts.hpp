#pragma once

#include <set>
#include <string>
#include <vector>

#include "lockstep/comm/network.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/device/device.hpp"
#include "lockstep/run/process.hpp"

namespace lockstep::tools {

struct Host {
  std::string name;
  std::vector<int> ranks;
  /// Hardware threads: all that it has, and those that some rank may use.
  int cores = 1;
  int usable_cores = 1;
  /// Of all its ranks together.
  int threads = 1;
  /// Of its first rank.
  run::Binding binding;
  /// The models that its ranks use.
  std::set<std::string> devices;
  /// The identities of those that are GPUs.
  std::set<std::string> gpus;
  /// Of the build and the libraries; more than one if its ranks differ.
  std::set<std::string> versions;
  /// Without loopback, and with one address each.
  std::vector<comm::Interface> interfaces;
};

using Hosts = std::vector<Host>;

/// Collective. In the order of their first ranks.
Hosts survey_hosts(comm::World& world, const device::DeviceInfo& device, int threads);

const Host& host_of(const Hosts& hosts, int rank);

}  // namespace lockstep::tools
