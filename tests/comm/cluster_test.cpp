// The decisions behind --network, the launch checks and the watchdog.

#include <map>

#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"
#include "lockstep/comm/launcher.hpp"
#include "lockstep/comm/network.hpp"

#include "comm/diagnosis.hpp"
#include "support/throws.hpp"

namespace lockstep::comm {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Optional;
using ::testing::Pair;
using testing::throws_with;

TEST(Subnet, HoldsTheAddressesOfItsPrefix) {
  const Subnet subnet("10.1.6.77/22");
  EXPECT_EQ(subnet.text(), "10.1.4.0/22");
  EXPECT_TRUE(subnet.contains("10.1.4.0"));
  EXPECT_TRUE(subnet.contains("10.1.7.255/8"));
  EXPECT_FALSE(subnet.contains("10.1.8.0"));
  EXPECT_FALSE(subnet.contains("10.1.3.255"));
  EXPECT_TRUE(Subnet("0.0.0.0/0").contains("255.1.2.3"));
  EXPECT_FALSE(Subnet("10.0.0.1/32").contains("10.0.0.0"));
  for (const char* text : {"", "eth0", "10.0.0.0", "10.0.0/24", "10.0.0.0/33", "10.0.0.0/-1",
                           "10.0.0.0/", "10.0.0.0/8x", "fd00::/64"}) {
    EXPECT_THAT([&] { static_cast<void>(Subnet(text)); }, throws_with<BadInput>("no IPv4 network"));
  }
}

TEST(Network, IsServedByTheFastestInterfaceOnIt) {
  const std::vector<Interface> interfaces = {
      {"docker0", {"172.17.0.1/16"}},
      {"eno1", {"10.0.1.5/24"}, false, 1000},
      {"ens2", {"192.168.0.5/24", "10.0.2.5/24"}, false, 25000}};
  const auto choose = [&](const char* cidr) {
    return choose_interface(interfaces, Subnet(cidr), "node7");
  };
  EXPECT_EQ(choose("10.0.1.0/24").name, "eno1");
  EXPECT_EQ(choose("10.0.0.0/16").name, "ens2");
  EXPECT_THAT([&] { choose("10.9.0.0/16"); },
              throws_with<BadInput>("node7", "10.0.1.5/24 on eno1"));
  EXPECT_THAT(interface_settings(interfaces[1]), Contains(Pair("NCCL_SOCKET_IFNAME", "=eno1")));
  EXPECT_TRUE(choose_interface(host_interfaces(), Subnet("127.0.0.0/8"), "").loopback);
}

std::optional<std::string> check_alone(const std::map<std::string, std::string>& variables,
                                       int world_size = 1) {
  const auto lookup = [&](const char* name) {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  };
  return separate_jobs(lookup, world_size);
}

TEST(Launcher, ThatStartedSeparateJobsIsCaught) {
  const auto blames_srun = Optional(AllOf(HasSubstr("srun started 4"), HasSubstr("--mpi=pmix")));
  EXPECT_THAT(check_alone({{"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_NTASKS", "8"}}), blames_srun);
  EXPECT_THAT(check_alone({{"SLURM_STEP_ID", "0"}, {"SLURM_NTASKS", "4"}}), blames_srun);
  EXPECT_THAT(check_alone({{"SLURM_PROCID", "2"}, {"SLURM_NTASKS", "4"}}), blames_srun);
  EXPECT_THAT(check_alone({{"PMI_SIZE", "3"}}), Optional(HasSubstr("started 3")));
  EXPECT_THAT(check_alone({{"OMPI_COMM_WORLD_SIZE", "2"}}),
              Optional(HasSubstr("mpirun started 2")));
}

TEST(Launcher, MayStartOneProcessInALargerAllocation) {
  EXPECT_FALSE(check_alone({}));
  EXPECT_FALSE(check_alone({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}}));
  EXPECT_FALSE(check_alone({{"SLURM_STEP_ID", "4294967290"}, {"SLURM_NTASKS", "4"}}));
  EXPECT_FALSE(check_alone({{"SLURM_STEP_NUM_TASKS", "1"}, {"SLURM_NTASKS", "4"}}));
  EXPECT_FALSE(check_alone({{"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_PTY_PORT", "4000"}}));
  EXPECT_FALSE(check_alone({{"SLURM_STEP_NUM_TASKS", "4"}, {"OMPI_COMM_WORLD_SIZE", "1"}}));
  EXPECT_FALSE(check_alone({{"SLURM_STEP_NUM_TASKS", "4"}, {"LOCKSTEP_ALONE", "1"}}));
  EXPECT_FALSE(check_alone({{"SLURM_STEP_NUM_TASKS", "4"}}, 4));
}

class Diagnosis : public ::testing::Test {
 protected:
  std::optional<std::string> agreed(double quiet = 99, bool complete = true) const {
    return diagnose({ranks_, complete, quiet}, 60);
  }

  /// Rank 0 packs, and the others have long been waiting for it.
  std::vector<RankStatus> ranks_ = {{0, "a", "packing"},
                                    {1, "a", "opening the dataset", true, 500},
                                    {2, "b", "opening the dataset", true, 600}};
};

TEST_F(Diagnosis, SlowWorkIsNoHang) {
  EXPECT_FALSE(agreed());
  ranks_[0].idle = 59;
  EXPECT_FALSE(agreed());
}

TEST_F(Diagnosis, NamesARankThatIsStuck) {
  ranks_[0].idle = 60;
  EXPECT_THAT(agreed(), Optional(HasSubstr("rank 0 on a has been stuck for 60 s while packing")));
}

TEST_F(Diagnosis, NamesASilentRankUnlessDataIsStillMoving) {
  ranks_[2].silent = 61;
  EXPECT_THAT(agreed(), Optional(AllOf(HasSubstr("rank 2 on b has not been heard from for 61 s"),
                                       HasSubstr("was opening the dataset"))));
  EXPECT_FALSE(agreed(5));
  ranks_[1].silent = 59;
  EXPECT_THAT(agreed(), Optional(HasSubstr("rank 2 on b (and 1 more)")));
}

TEST_F(Diagnosis, FindsADeadlockOnlyIfItSeesAllRanks) {
  ranks_[0] = {0, "a", "training step 3", true, 60};
  EXPECT_THAT(agreed(), Optional(HasSubstr("every rank is waiting, and rank 2 on b")));
  EXPECT_FALSE(agreed(99, false));
}

}  // namespace
}  // namespace lockstep::comm
