#include "comm/nccl_settings.hpp"

#include <set>
#include <vector>

#include <gtest/gtest.h>

namespace lockstep::comm {
namespace {

using Names = std::vector<std::string>;

TEST(NcclSettings, RanksWithTheirOwnGpusKeepTheirHostAndNetwork) {
  const Names hosts{"a", "a", "b"};
  const Names gpus{"0", "1", "2"};
  const NcclSettings settings = nccl_settings({hosts, gpus}, 1, true);
  EXPECT_TRUE(settings.required.empty());
  EXPECT_EQ(settings.defaults, (decltype(settings.defaults){{"NCCL_GRAPH_MIXING_SUPPORT", "0"},
                                                            {"NCCL_LAUNCH_ORDER_IMPLICIT", "1"},
                                                            {"NCCL_RUNTIME_CONNECT", "0"}}));
}

TEST(NcclSettings, OverlapNeedsBothNcclAndTheDriver) {
  EXPECT_TRUE(can_overlap({.nccl = 22703, .driver = 12090}));
  EXPECT_FALSE(can_overlap({.nccl = 22606, .driver = 13000}));
  EXPECT_FALSE(can_overlap({.nccl = 22809, .driver = 12080}));
}

TEST(NcclSettings, RanksThatShareAGpuPoseAsDifferentHosts) {
  const Names hosts{"a", "a", "a"};
  const Names gpus{"0", "1", "0"};
  std::set<std::string> identities;
  for (int rank = 0; rank < 3; ++rank) {
    const NcclSettings settings = nccl_settings({hosts, gpus}, rank, true);
    identities.insert(settings.required.at("NCCL_HOSTID"));
    EXPECT_EQ(settings.defaults.at("NCCL_SOCKET_IFNAME"), "lo");
  }
  EXPECT_EQ(identities.size(), 3);
}

TEST(NcclSettings, LoopbackIsForOneHostOnly) {
  const Names hosts{"a", "a", "b"};
  const Names gpus{"0", "0", "1"};
  EXPECT_FALSE(nccl_settings({hosts, gpus}, 0, true).defaults.contains("NCCL_SOCKET_IFNAME"));
}

}  // namespace
}  // namespace lockstep::comm
