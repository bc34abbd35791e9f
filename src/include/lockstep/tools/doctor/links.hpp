#pragma once

#include <set>
#include <string>
#include <vector>

#include "lockstep/comm/transport.hpp"
#include "lockstep/tools/doctor/hosts.hpp"

namespace lockstep::tools {

struct Link {
  /// Indices of hosts; equal for the link among the ranks of one.
  std::size_t first = 0;
  std::size_t second = 0;
  /// Seconds for a small message, one way.
  double latency = 0;
  /// Bytes a second in each direction while both are busy: between hosts for all their ranks
  /// together, and within a host for each rank.
  double bandwidth = 0;

  bool within_host() const { return first == second; }
};

/// What one library achieves.
struct Links {
  /// The library's name and version.
  std::string library;
  std::vector<Link> within;
  std::vector<Link> between;
  /// Seconds for a small all-gather among all ranks.
  double collective_latency = 0;
  /// For each host, the interfaces or ports that carried what it sent to other hosts.
  std::vector<std::set<std::string>> carriers;
  /// Whether ranks of one host talked through its loopback interface.
  bool loopback = false;
  /// Whether every message arrived unchanged.
  bool intact = true;
};

/// A ring of `hosts`, as up to three rounds of links that share no host.
std::vector<std::vector<Link>> ring_rounds(std::size_t hosts);

/// Collective. Messages grow only until they take a noticeable time, and the links of a round are
/// measured at once, so this takes seconds whatever the links and the number of hosts.
Links measure_links(comm::World& world, const Hosts& hosts, comm::Transport& transport,
                    device::Device& device);

/// The link of least bandwidth. `links` must not be empty.
const Link& slowest(const std::vector<Link>& links);

}  // namespace lockstep::tools
