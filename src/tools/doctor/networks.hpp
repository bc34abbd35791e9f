#pragma once

#include <string>
#include <vector>

#include "lockstep/tools/doctor/hosts.hpp"
#include "lockstep/tools/doctor/links.hpp"

namespace lockstep::tools {

/// An IPv4 network in which every host has an address.
struct Network {
  std::string cidr;
  /// Each host's interface in this network.
  std::vector<comm::Interface> interfaces;
  /// Bytes a second of one TCP stream, or 0 if it did not get through.
  double bandwidth = 0;
};

/// Not yet measured. A network in which two hosts have one address, as with docker0, is private to
/// each and left out.
std::vector<Network> shared_networks(const Hosts& hosts);

/// Collective. Measures `network` between the two ends of `link`, in a few seconds at most.
double measure_network(comm::World& world, const Hosts& hosts, const Link& link,
                       const Network& network);

}  // namespace lockstep::tools
