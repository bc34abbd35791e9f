// Time limits, hangs, launch checks, `status`, and the job scripts.

#include <csignal>
#include <cstdlib>

#include <sys/wait.h>

#include "cli/workspace.hpp"
#include "support/scoped_variable.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;

class Cluster : public Workspace {
 protected:
  static Words endless() { return set({"steps=1000000", "checkpoint_every=2", "eval_every=0"}); }

  Outcome status() const { return lockstep({"status", "run", "--json"}); }

  /// With raw data, a job that has no time at all stops while it looks for its pack.
  void pack_data() const {
    fs::rename(dir_ / "data", dir_ / "raw");
    EXPECT_THAT(lockstep({"pack", "raw", "--out", "data", "--threads", "1"}), succeeds());
  }

  /// Stands in for a scheduler's command.
  void mock(const std::string& name, const std::string& body) const {
    dir_.write("bin/" + name, "#!/bin/sh\n" + body + '\n');
    fs::permissions(dir_ / "bin" / name, fs::perms::owner_all);
  }

  /// Starts `script` as PBS does: by its name on the input of a shell that leads a new session.
  /// Once it trains, runs `signal`, in which `members` lists that session, and waits for them all
  /// to end.
  Outcome signal_job(const std::string& script, const std::string& signal) const {
    dir_.write("job", "echo $$ >session; " + script + "\n");
    dir_.write("signal_all", fmt::format(R"sh(
      members() {{ awk -v id="$(cat session)" '$6 == id && $3 != "Z" {{ print $1 }}' < <(cat /proc/[0-9]*/stat 2>/dev/null); }}
      set -m
      setsid --wait bash <job &
      until [[ -f run/checkpoint.h5 ]]; do sleep 0.05; ((SECONDS < 120)) || break; done
      {}
      while [[ -n $(members) ]] && ((SECONDS < 240)); do sleep 0.1; done
      kill -KILL $(members) 2>/dev/null || true
      )sh",
                                         signal));
    return shell(
        "export PBS_O_WORKDIR=$PWD PBS_NODEFILE=$PWD/nodes PBS_JOBID=17.server "
        "OPTIONS='--threads 1 --set steps=1000000 --set checkpoint_every=2 --set eval_every=0'; "
        "bash signal_all");
  }

  /// With the mocks, and with the settings of the job scripts.
  Outcome shell(const std::string& commands) const {
    const std::string line = fmt::format(
        "cd '{0}' && export PATH=\"$PWD/bin:$PATH\" XDG_CACHE_HOME=\"$PWD/cache\" LOCKSTEP='{1}' "
        "LOCKSTEP_DIR='{2}' RECIPE=recipe.yaml DATA=data RUN=run CUDA_VISIBLE_DEVICES= "
        "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 && ({3}) >out 2>err",
        dir_.path().string(), LOCKSTEP_PROGRAM, LOCKSTEP_SOURCE_DIR, commands);
    // NOLINTNEXTLINE(bugprone-command-processor): the command is all our own.
    const int result = std::system(line.c_str());
    return {WEXITSTATUS(result), contents_of(dir_ / "out"), contents_of(dir_ / "err")};
  }
};

TEST_F(Cluster, StatusTellsADeadRunFromALiveOne) {
  EXPECT_THAT(status(), fails_with(2, {"no run"}));
  const FolderWatch watch(dir_ / "run");
  Process job(dir_.path(), training("run") + endless());
  ASSERT_TRUE(watch.wait_for(job, "checkpoint.h5"));
  EXPECT_THAT(status(), succeeds({R"("status": "running")", std::to_string(job.pid())}));
  kill(job.pid(), SIGKILL);
  job.wait();
  EXPECT_THAT(status(), succeeds({R"("status": "dead")", R"("steps": 1000000)"}));

  // Another host's job counts as alive for as long as it renews its lease.
  dir_.write("run/.claim+elsewhere+12+34+node7", "");
  EXPECT_THAT(lockstep({"status", "run"}), succeeds({"run: running", "process 12 on node7"}));
  fs::last_write_time(dir_ / "run/.claim+elsewhere+12+34+node7",
                      fs::file_time_type::clock::now() - std::chrono::minutes(2));
  EXPECT_THAT(lockstep({"status", "run"}), succeeds({"run: dead"}));

  ASSERT_THAT(train("run", {"--restart", "--stop-after", "3"}), succeeds());
  EXPECT_THAT(status(), succeeds({R"("stopped_by": "--stop-after")", R"("saved_step": 3)"}));
  ASSERT_THAT(train("run"), succeeds());
  EXPECT_THAT(status(), succeeds({R"("status": "done")", result<std::string>("run", "fingerprint"),
                                  R"("mAP": )"}));
}

TEST_F(Cluster, TheTimeLimitIsTheOptionOrElseSlurms) {
  pack_data();
  ASSERT_THAT(train("run", endless() + Words{"--time-limit", "3s"}, 2),
              ends_with(75, {"before the time limit"}));
  EXPECT_EQ(result<Index>("run", "step"), saved_step("run"));
  EXPECT_EQ(result<std::string>("run", "stopped_by"), "time limit");

  const std::string command =
      "SLURM_JOB_ID=7 $LOCKSTEP train recipe.yaml --data data --threads 1 --out ";
  mock("squeue", R"(test "$3" = 7 && echo 0:01)");
  EXPECT_THAT(shell(command + "asked"), ends_with(75, {"Slurm's time limit leaves 0:01"}));
  EXPECT_THAT(shell("SLURM_JOB_END_TIME=$(($(date +%s) + 5430)) " + command + "told"),
              succeeds({"Slurm's time limit leaves 1:30:"}));
  EXPECT_THAT(train("run", {"--time-limit", "soon"}, 2), fails_with(2, {"--time-limit is 'soon'"}));
}

TEST_F(Cluster, ASignalBreaksOffAnEvaluationAndLosesNothing) {
  const Launch signalled{
      .environment = {"LD_PRELOAD=" LOCKSTEP_SIGNAL_AT_TEXT, "SIGNAL_AT_TEXT=Evaluating step 5"}};
  ASSERT_THAT(lockstep(training("run"), signalled),
              ends_with(75, {"Broke off the evaluation", "stopped after step 5, on a signal"}));
  EXPECT_EQ(saved_step("run"), 5);
  ASSERT_THAT(train("run"), succeeds({"Evaluating step 5"}));
  ASSERT_THAT(train("undisturbed"), succeeds());
  EXPECT_TRUE(identical("undisturbed", "run"));
}

TEST_F(Cluster, AFrozenRankIsNamedAndTheRunResumes) {
  const FolderWatch watch(dir_ / "run");
  Process job(dir_.path(), training("run") + endless() + Words{"--hang-timeout", "6"},
              {.ranks = 2});
  ASSERT_TRUE(watch.wait_for(job, "checkpoint.h5"));
  kill(job.pid_of_rank(1), SIGSTOP);
  EXPECT_THAT(job.wait(), fails_with(1, {"lockstep: rank 1 on ", "frozen", "It was "}));
  EXPECT_THAT(status(), succeeds({R"("status": "failed")", "frozen"}));
  const std::string further = std::to_string(saved_step("run") + 1);
  EXPECT_THAT(train("run", endless() + Words{"--stop-after", further}), succeeds({"Resuming"}));
}

TEST_F(Cluster, ABadLaunchIsRefusedOnce) {
  EXPECT_THAT(train("run", {"--network", "eth0"}, 2), fails_with(2, {"no IPv4 network"}));
  EXPECT_THAT(train("run", {"--network", "203.0.113.0/24"}, 2),
              fails_with(2, {"has no address there", "127.0.0.1/8 on lo"}));
  const std::string rank = " -np 1 $LOCKSTEP train recipe.yaml --data data --out run --set seed=";
  EXPECT_THAT(shell("mpirun --oversubscribe" + rank + "1 :" + rank + "2"),
              fails_with(2, {"differ in their recipe", "'--set seed=1'", "'--set seed=2'"}));
  const ScopedVariable tasks("SLURM_STEP_NUM_TASKS", "4");
  EXPECT_THAT(train("run"), fails_with(2, {"srun started 4 processes"}));
  EXPECT_FALSE(fs::exists(dir_ / "run"));
}

TEST_F(Cluster, ThePbsScriptSubmitsItselfUntilTheRunIsDone) {
  pack_data();
  ASSERT_THAT(train("undisturbed"), succeeds());
  dir_.write("nodes", "localhost\nlocalhost\n");
  mock("qsub", R"(echo "submitted $*"; for last; do :; done; grep '^#PBS -q' "$last")");
  dir_.write("17.SC", contents_of(LOCKSTEP_SOURCE_DIR "/jobs/pbs.sh") + "#PBS -q my_queue\n");
  // PBS starts a job in another folder.
  const std::string job =
      "export PBS_O_WORKDIR=$PWD PBS_NODEFILE=$PWD/nodes PBS_JOBID=17.server NETWORK=127.0.0.0/8 "
      "OPTIONS='--threads 1'; cd /; bash $PBS_O_WORKDIR/17.SC";
  EXPECT_THAT(shell("export TIME_LIMIT=1s; " + job),
              succeeds({"2 ranks", "before the time limit", "submitted -W depend=afterany:17.",
                        "my_queue"}));
  const Outcome last = shell(job);
  EXPECT_THAT(last, succeeds({"Resuming", "run: done."}));
  EXPECT_THAT(last.out, Not(HasSubstr("submitted")));
  EXPECT_EQ(result<std::string>("run", "job_id"), "17.server");
  EXPECT_TRUE(identical("undisturbed", "run"));
}

TEST_F(Cluster, TooFewLanesAreCaughtBeforeAJobIsSubmitted) {
  mock("sbatch", R"(echo "sbatch $*")");
  mock("qsub", R"(echo "qsub $*")");
  // The host that submits need have neither the data nor the job's network.
  const std::string submit =
      "DATA=absent NETWORK=127.99.0.0/16 $LOCKSTEP_DIR/jobs/submit.sh $LOCKSTEP_DIR/jobs/";
  EXPECT_THAT(shell(submit + "slurm-srun.sh -p gpu"), succeeds({"sbatch -p gpu /"}));
  EXPECT_THAT(shell("OPTIONS='--set lanes=16' " + submit + "pbs.sh -l select=4:mpiprocs=4"),
              succeeds({"qsub -l select=4:mpiprocs=4 /"}));
  for (const std::string job :
       {"slurm-srun.sh --nodes=3", "slurm-mpirun.sh -N 2-3", "slurm-srun.sh -n12",
        "slurm-srun.sh --ntasks-per-node 6", "pbs.sh -l nodes=3:ppn=4",
        "pbs.sh -lselect=2:mpiprocs=4+4:ncpus=8,walltime=1:00:00"}) {
    const Outcome outcome = shell(submit + job);
    EXPECT_THAT(outcome, fails_with(2, {"12 ranks are more than the 8 lanes", "lanes=16"})) << job;
    EXPECT_EQ(outcome.out, "") << job;
  }
  EXPECT_FALSE(fs::exists(dir_ / "run"));
}

TEST_F(Cluster, RetriesEndWhenTheyLeadNowhere) {
  const std::string job = "RETRY_PAUSE=0 $LOCKSTEP_DIR/jobs/hostfile.sh hosts";
  mock("mpirun", "echo launched >>launches; exit 1");
  EXPECT_THAT(shell(job), ends_with(1, {"3 jobs in a row saved nothing new"}));
  EXPECT_EQ(contents_of(dir_ / "launches"), "launched\nlaunched\nlaunched\n");

  // Jobs that get further do not count, though this launcher reports each as a failure.
  mock("mpirun", R"(echo >>count; $LOCKSTEP train recipe.yaml --data data --out run --threads 1 \
                    --stop-after $((3 * $(wc -l <count))); exit 1)");
  EXPECT_THAT(shell("MAX_RETRIES=1 " + job), succeeds({"checkpoint of step 9", "run: done."}));

  mock("mpirun", "exit 2");
  EXPECT_THAT(shell(job), ends_with(2, {"refused"}));
}

TEST_F(Cluster, AnEarlierJobsDoneIsNotThisOnes) {
  ASSERT_THAT(train("run"), succeeds());
  const std::string job = "RETRY_PAUSE=0 $LOCKSTEP_DIR/jobs/hostfile.sh hosts";
  mock("mpirun", "exit 1");
  const Outcome failed = shell("OPTIONS='--accept-changes --set steps=20' MAX_RETRIES=1 " + job);
  EXPECT_THAT(failed, ends_with(1, {"giving up"}));
  EXPECT_THAT(failed.out, Not(HasSubstr("done")));
  mock("mpirun", "$LOCKSTEP train recipe.yaml --data data --out run --threads 1");
  EXPECT_THAT(shell(job), succeeds({"already done", "run: done."}));
}

TEST_F(Cluster, PbsGoesOnInANewJobAfterASignalToEveryProcess) {
  dir_.write("nodes", "localhost\n");
  mock("qsub", "echo submitted");
  EXPECT_THAT(signal_job("$LOCKSTEP_DIR/jobs/pbs.sh", "kill -WINCH $(members)"),
              succeeds({"on a signal", "submitted"}));
}

TEST_F(Cluster, ADeletedJobSavesEvenIfItsStepOutlastsMpirunsPatience) {
  // The second host is this one, through a stand-in for ssh, so that a daemon is signalled too.
  dir_.write("nodes", "localhost\n127.0.0.2\n");
  mock("ssh",
       R"(touch reached; while [ "${1#-}" != "$1" ]; do shift; done; shift; exec bash -c "$*")");
  mock("qsub", "echo submitted");
  // A frozen rank stands for a long step. On SIGTERM, mpirun would wake it and then kill it.
  const Outcome outcome =
      signal_job("OMPI_MCA_orte_leave_session_attached=1 $LOCKSTEP_DIR/jobs/pbs.sh", R"sh(
      rank=$(grep -lzx OMPI_COMM_WORLD_RANK=1 $(members | sed 's|.*|/proc/&/environ|') | cut -d/ -f3)
      kill -STOP $rank; kill -TERM $(members); sleep 2.5
      grep State /proc/$rank/status; kill -CONT $rank)sh");
  EXPECT_THAT(outcome, succeeds({"T (stopped)", "on a signal", "run: cancelled"}));
  EXPECT_THAT(outcome.out, Not(HasSubstr("submitted")));
  EXPECT_TRUE(fs::exists(dir_ / "reached"));
  EXPECT_EQ(result<std::string>("run", "status"), "stopped");
}

TEST_F(Cluster, CtrlCSavesThoughItEndsTheReaderOfTheOutput) {
  dir_.write("hosts", "localhost slots=1\n");
  // As a terminal does, to the group in the foreground.
  for (const std::string job : {"$LOCKSTEP train recipe.yaml --data data --out run $OPTIONS",
                                "env -u PBS_JOBID $LOCKSTEP_DIR/jobs/hostfile.sh hosts"}) {
    fs::remove_all(dir_ / "run");
    EXPECT_THAT(signal_job("trap : INT; " + job + " | tee log; echo code ${PIPESTATUS[0]}",
                           "kill -INT -- -$(cat session)"),
                succeeds({"code 75"}));
    EXPECT_EQ(result<std::string>("run", "status"), "stopped");
  }
}

TEST_F(Cluster, CheckpointsByTheClockChangeNoBit) {
  const Words rare = set({"checkpoint_every=0", "eval_every=0"});
  ASSERT_THAT(train("plain", rare), succeeds());
  ASSERT_THAT(train("timed", rare + Words{"--checkpoint-interval", "0.000001s"}, 2), succeeds());
  EXPECT_EQ(contents_of(dir_ / "plain/checkpoint.h5"), contents_of(dir_ / "timed/checkpoint.h5"));

  const FolderWatch watch(dir_ / "run");
  Process job(
      dir_.path(),
      training("run") + rare + set({"steps=1000000"}) + Words{"--checkpoint-interval", "0.2s"},
      {.ranks = 2});
  ASSERT_TRUE(watch.wait_for(job, "checkpoint.previous.h5"));
  kill(job.pid(), SIGUSR1);
  job.wait();
  EXPECT_GT(open("run/checkpoint.previous.h5").attribute<Index>("/", "step"), 0);
}

}  // namespace
}  // namespace lockstep::testing
