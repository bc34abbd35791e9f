#include <array>
#include <cstdio>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <sys/wait.h>

#include "lockstep/base/error.hpp"
#include "lockstep/comm/world.hpp"

#include "comm/cores.hpp"
#include "support/temp_dir.hpp"

namespace lockstep::comm {
namespace {

using ::testing::MatchesRegex;

/// Starts a program of tests/support, expects that exit code, and returns what its ranks printed.
std::string output_of(const std::string& scenario, int ranks, const char* program = FAILING_JOB,
                      int code = 2) {
  const std::string command = fmt::format(
      "timeout -k 5 120 '{}' --allow-run-as-root --oversubscribe --bind-to none -np {} "
      "'{}' {}",
      MPIRUN, ranks, program, scenario);
  // NOLINTNEXTLINE(bugprone-command-processor): the command is all our own.
  std::FILE* pipe = popen(command.c_str(), "r");
  if (pipe == nullptr) throw Failure("cannot start {}", command);
  std::string output;
  std::array<char, 4096> line{};
  while (std::fgets(line.data(), line.size(), pipe) != nullptr) output += line.data();
  const int status = pclose(pipe);
  EXPECT_EQ(WEXITSTATUS(status), code) << command;
  return output;
}

std::string blame(int speaker, int rank, const std::string& message) {
  return fmt::format("rank {} says: rank {} on {}: {}\n", speaker, rank, World().host(), message);
}

TEST(FailingJob, WakesRanksInABarrier) {
  EXPECT_EQ(output_of("barrier", 8), blame(0, 7, "a bad image"));
}

TEST(FailingJob, WakesRanksInALargeTransfer) {
  EXPECT_EQ(output_of("transfer", 4), blame(0, 3, "a bad image"));
}

TEST(FailingJob, WakesRanksThatPoll) {
  EXPECT_EQ(output_of("polling", 3), blame(0, 2, "a bad image"));
}

TEST(FailingJob, CarriesALongMessage) {
  EXPECT_EQ(output_of("long", 3), blame(0, 2, "a bad image" + std::string(100'000, '!')));
}

TEST(FailingJob, NamesTheLowestOfSeveral) {
  EXPECT_EQ(output_of("several", 4), blame(0, 1, "image 1"));
}

TEST(FailingJob, NamesNoRankIfAllHadTheError) {
  EXPECT_EQ(output_of("everyone", 5), "rank 0 says: a bad recipe\n");
  EXPECT_EQ(output_of("on_root", 3), "rank 0 says: a bad recipe\n");
  EXPECT_EQ(output_of("everyone", 1), "rank 0 says: a bad recipe\n");
}

TEST(FailingJob, IsReportedAfterTheOthersHaveFinished) {
  EXPECT_EQ(output_of("others_leave", 3), blame(2, 2, "a bad image"));
}

TEST(FailingJob, EndsThoughRankZeroIsFrozen) {
  EXPECT_EQ(output_of("frozen_root", 3), blame(1, 2, "a bad image (rank 0 did not answer)"));
}

TEST(FailingJob, ARankThatAnswersTooLateKeepsQuiet) {
  EXPECT_EQ(output_of("late_root", 3), blame(1, 2, "a bad image (rank 0 did not answer)"));
}

TEST(Watchdog, NamesAFrozenRankZeroOnce) {
  EXPECT_THAT(output_of("frozen 0", 3, HANGING_JOB, 1),
              MatchesRegex("rank 0 on [^ ]+ has not been heard from [^\n]* was testing[^\n]*\n"));
}

TEST(Watchdog, SpeaksForARankThatIsStuckInARead) {
  EXPECT_THAT(output_of("stuck 0", 2, HANGING_JOB, 1),
              MatchesRegex("rank 0 on [^ ]+ has been stuck for . s while testing[^\n]*\n"));
}

TEST(Watchdog, EndsAWaitForADevice) {
  EXPECT_THAT(output_of("device 0", 2, HANGING_JOB, 1),
              MatchesRegex("every rank is waiting[^\n]* while testing[^\n]*\n"));
}

TEST(Watchdog, BearsWithASuspendedJobAndWithSlowWork) {
  EXPECT_EQ(output_of("slow 1", 2, HANGING_JOB, 0), "");
}

TEST(World, WorksWithoutALauncher) {
  World world;
  EXPECT_EQ(world.size(), 1);
  EXPECT_EQ(world.broadcast("text"), "text");
  EXPECT_THAT(world.all_gather("text"), ::testing::ElementsAre("text"));
  EXPECT_TRUE(world.any(true));
  EXPECT_STREQ(world.fail(BadInput("first")).what(), "first");
  EXPECT_EQ(world.fail(Failure("second")).code(), ExitCode::bad_input);
  EXPECT_TRUE(world.speaks());
}

TEST(Cores, AreSplitAmongRanksThatShareThem) {
  const auto first_share = [](const std::vector<CpuAllowance>& host) {
    return share_of_cores(host[0], host);
  };
  EXPECT_EQ(first_share({{0xFF}}), 8);
  EXPECT_EQ(first_share({{0x3F}, {0x3F}, {0x3F}}), 2);
  EXPECT_EQ(first_share({{0x0F}, {0xF0}, {0x0F}, {0xF0}}), 2);
  EXPECT_EQ(first_share({{0x0F}, {0x03}}), 3);
  EXPECT_EQ(first_share({{0x1}, {0x1}}), 1);
  EXPECT_EQ(first_share({{0xFFFF, {6, 1}}, {0xFFFF, {6, 1}}}), 3);
  EXPECT_EQ(first_share({{0xFFFF, {6, 1}}, {0xFFFF, {6, 2}}}), 6);
}

TEST(Cores, TheTightestQuotaAboveTheProcessCounts) {
  const testing::TempDir root;
  EXPECT_EQ(read_cpu_quota(root.path()).cores, 0);

  root.write("proc/self/cgroup", "0::/job/step/task\n");
  root.write("sys/fs/cgroup/job/step/task/cpu.max", "max 100000\n");
  EXPECT_EQ(read_cpu_quota(root.path()).cores, 0);
  root.write("sys/fs/cgroup/job/step/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(read_cpu_quota(root.path()).cores, 2.5);

  root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/container\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(read_cpu_quota(root.path()).cores, 0);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000\n");
  EXPECT_EQ(read_cpu_quota(root.path()).cores, 3);
}

}  // namespace
}  // namespace lockstep::comm
