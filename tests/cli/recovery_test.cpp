// Kills, signals, full disks and damaged files lose nothing that was saved.

#include <csignal>

#include "lockstep/base/random.hpp"

#include "cli/workspace.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Key;
using ::testing::Not;

class Recovery : public Workspace {
 protected:
  /// A run that saves and evaluates all the time, and that no test waits out.
  static Words endless() { return set({"steps=1000000", "checkpoint_every=1", "eval_every=2"}); }

  /// Takes the endless run in "run" a little further, and compares it with an undisturbed one.
  void expect_to_resume() const {
    const Words further = endless() + Words{"--stop-after", std::to_string(saved_step("run") + 3)};
    ASSERT_THAT(train("run", further), succeeds({"Resuming"}));
    ASSERT_THAT(train("undisturbed", further), succeeds());
    EXPECT_TRUE(identical("undisturbed", "run"));
  }

  void alter(const fs::path& file) const {
    std::string bytes = contents_of(dir_ / file);
    ++bytes[bytes.size() / 2];
    dir_.write(file, bytes);
  }

  void truncate(const fs::path& file) const {
    fs::resize_file(dir_ / file, fs::file_size(dir_ / file) / 2);
  }
};

// Each file that appears is a moment: the start of a write, or one of the renames that end it.
TEST_F(Recovery, FromKillsAtSeededMoments) {
  const Words options = set({"steps=8", "checkpoint_every=1", "eval_every=2"});
  ASSERT_THAT(train("undisturbed", options), succeeds());
  int kills = 0;
  for (Index trial = 0; trial < 3; ++trial) {
    const std::string out = fmt::format("run{}", trial);
    for (Index attempt = 0; attempt < 10; ++attempt) {
      Index moment = Random(1, trial, attempt, "kill").below(24);
      const FolderWatch watch(dir_ / out);
      Process job(dir_.path(), training(out) + options);
      if (watch.wait_for(job, [&](const std::string&) { return moment-- == 0; }))
        kill(job.pid(), SIGKILL);
      const Outcome outcome = job.wait();
      if (outcome.code == 0) break;
      ASSERT_THAT(outcome, ends_with(128 + SIGKILL));
      EXPECT_THAT(outcome.out, Not(HasSubstr("damaged")));
      ++kills;
    }
    ASSERT_THAT(train(out, options), succeeds());
    EXPECT_TRUE(identical("undisturbed", out));
    EXPECT_EQ(result<std::string>(out, "status"), "done");
    EXPECT_THAT(snapshot(out), Not(Contains(Key(::testing::StartsWith(".")))));
  }
  EXPECT_GT(kills, 0);
}

TEST_F(Recovery, FromTheDeathOfOneRank) {
  const FolderWatch watch(dir_ / "run");
  Process job(dir_.path(), training("run") + endless(), {.ranks = 3});
  ASSERT_TRUE(watch.wait_for(job, "best.h5"));
  kill(job.pid_of_rank(2), SIGKILL);
  EXPECT_NE(job.wait().code, 0);
  expect_to_resume();
}

TEST_F(Recovery, FromASignalToAnyRank) {
  for (const auto& [rank, signal] : {std::pair{0, SIGUSR1}, {1, SIGTERM}, {2, SIGINT}}) {
    const FolderWatch watch(dir_ / "run");
    Process job(dir_.path(), training("run") + endless(), {.ranks = 3});
    ASSERT_TRUE(watch.wait_for(job, "checkpoint.h5"));
    kill(job.pid_of_rank(rank), signal);
    ASSERT_THAT(job.wait(), ends_with(75, {"on a signal"}));
    EXPECT_EQ(result<std::string>("run", "status"), "stopped");
    EXPECT_EQ(result<Index>("run", "step"), saved_step("run"));
  }
  expect_to_resume();
}

TEST_F(Recovery, ASignalToMpirunSavesBetweenCheckpoints) {
  const FolderWatch watch(dir_ / "run");
  Process job(dir_.path(),
              training("run") + set({"steps=1000000", "checkpoint_every=0", "eval_every=0"}),
              {.ranks = 2});
  ASSERT_TRUE(watch.wait_for(job, "log.txt"));
  kill(job.pid(), SIGUSR1);
  ASSERT_THAT(job.wait(), ends_with(75));
  EXPECT_EQ(result<Index>("run", "step"), saved_step("run"));
}

TEST_F(Recovery, FromAFullDisk) {
  ASSERT_THAT(train("run", endless() + Words{"--stop-after", "3"}), succeeds());
  const rlim_t room = fs::file_size(dir_ / "run/checkpoint.h5") / 2;
  for (const rlim_t limit : {room, rlim_t{0}}) {
    EXPECT_THAT(lockstep(training("run") + endless(), {.file_size_limit = limit}),
                fails_with(1, {"cannot write run/"}));
    EXPECT_EQ(saved_step("run"), 3);
    EXPECT_EQ(result<std::string>("run", "status"), "failed");
    EXPECT_THAT(result<std::string>("run", "failure"), HasSubstr("checkpoint.h5"));
  }
  expect_to_resume();
}

TEST_F(Recovery, FromADamagedCheckpointByThePreviousOne) {
  const Words options = set({"checkpoint_every=3"});
  ASSERT_THAT(train("undisturbed", options), succeeds());
  for (const std::string out : {"altered", "truncated"}) {
    ASSERT_THAT(train(out, options + Words{"--stop-after", "7"}), succeeds());
    out == "altered" ? alter(out + "/checkpoint.h5") : truncate(out + "/checkpoint.h5");
    const std::string complaint = out + "/checkpoint.h5 is damaged";
    EXPECT_THAT(lockstep(evaluating(out + "/checkpoint.h5", "eval.h5")),
                fails_with(2, {complaint}));
    EXPECT_THAT(lockstep({"diff", "undisturbed", out}), fails_with(2, {complaint}));
    ASSERT_THAT(train(out, options), succeeds({complaint, "Resuming after step 6"}));
    EXPECT_TRUE(identical("undisturbed", out));
  }
}

TEST_F(Recovery, IsRefusedWhenBothCheckpointsAreDamaged) {
  ASSERT_THAT(train("run", {"--stop-after", "7"}), succeeds());
  alter("run/checkpoint.h5");
  truncate("run/checkpoint.previous.h5");
  const auto before = snapshot("run");
  EXPECT_THAT(train("run", {}, 2),
              fails_with(2, {"checkpoint.h5 is damaged", "previous.h5 is damaged", "--restart"}));
  EXPECT_EQ(snapshot("run"), before);
}

TEST_F(Recovery, ADamagedShardIsNamedBeforeTraining) {
  fs::rename(dir_ / "data", dir_ / "raw");
  for (const bool altered : {true, false}) {
    ASSERT_THAT(lockstep({"pack", "raw", "--out", "data"}), succeeds());
    const std::string shard = snapshot("data").rbegin()->first;
    altered ? alter("data/" + shard) : truncate("data/" + shard);
    EXPECT_THAT(train("run", {}, 3), fails_with(2, {shard + " is damaged"}));
    EXPECT_FALSE(fs::exists(dir_ / "run"));
  }
}

TEST_F(Recovery, DivergenceStopsAllRanksAndKeepsTheLastGoodCheckpoint) {
  const Words options = set({"optimizer.kind=sgd", "checkpoint_every=0", "eval_every=0"});
  ASSERT_THAT(train("run", options + Words{"--stop-after", "2"}), succeeds());
  const std::uint64_t good = snapshot("run").at("checkpoint.h5");
  EXPECT_THAT(train("run", options + set({"optimizer.lr=1e38"}) + Words{"--accept-changes"}, 3),
              fails_with(1, {"The loss is not finite at step ", " is nan"}));
  EXPECT_EQ(result<std::string>("run", "status"), "failed");
  EXPECT_THAT(result<std::string>("run", "failure"), HasSubstr("not finite"));
  EXPECT_THAT(contents_of(dir_ / "run/log.txt"), HasSubstr("not finite"));
  EXPECT_EQ(snapshot("run").at("checkpoint.h5"), good);
  EXPECT_THAT(train("run", options), succeeds({"Resuming after step 2"}));
}

TEST_F(Recovery, TwoJobsCannotShareARun) {
  const FolderWatch watch(dir_ / "run");
  Process first(dir_.path(), training("run") + endless());
  ASSERT_TRUE(watch.wait_for(first, "best.h5"));
  kill(first.pid(), SIGSTOP);
  EXPECT_THAT(train("run", endless() + Words{"--restart"}),
              fails_with(2, {"in use", std::to_string(first.pid())}));
  EXPECT_EQ(result<std::string>("run", "status"), "running");
  kill(first.pid(), SIGTERM);
  kill(first.pid(), SIGCONT);
  ASSERT_THAT(first.wait(), ends_with(75));
  expect_to_resume();
}

}  // namespace
}  // namespace lockstep::testing
