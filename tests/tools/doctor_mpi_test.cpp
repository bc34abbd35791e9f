#include <gmock/gmock.h>

#include "support/world.hpp"
#include "tools/doctor/networks.hpp"

namespace lockstep::tools {
namespace {

using testing::world;

/// Each rank poses as a host, with a loopback address of its own.
Hosts one_for_each_rank() {
  Hosts hosts;
  for (int rank = 0; rank < world().size(); ++rank) {
    hosts.push_back({.name = std::to_string(rank),
                     .ranks = {rank},
                     .interfaces = {{"lo", {fmt::format("127.0.0.{}/8", rank + 1)}}}});
  }
  return hosts;
}

TEST(Links, AreMeasuredRoundTheRing) {
  const auto device = device::open_cpu({});
  const Links links =
      measure_links(world(), one_for_each_rank(), *comm::connect(world(), *device), *device);
  EXPECT_EQ(links.between.size(), world().size() > 2 ? world().size() : world().size() - 1);
  EXPECT_TRUE(links.intact);
  for (const Link& link : links.between) {
    EXPECT_GT(link.latency, 0);
    EXPECT_GT(link.bandwidth, 0);
    EXPECT_EQ(std::to_string(link.bandwidth), world().broadcast(std::to_string(link.bandwidth)));
  }
}

TEST(Networks, AreMeasuredByPlainTcp) {
  if (world().size() == 1) GTEST_SKIP() << "A stream needs two ranks.";
  const Hosts hosts = one_for_each_rank();
  EXPECT_GT(measure_network(world(), hosts, {0, hosts.size() - 1}, shared_networks(hosts).at(0)),
            0);
}

}  // namespace
}  // namespace lockstep::tools
