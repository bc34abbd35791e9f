// The report of a run in any state.

#include <csignal>

#include "cli/workspace.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

auto has_status(const std::string& status) {
  return HasSubstr("badge " + status);
}

auto has_section(const std::string& id) {
  return HasSubstr("<section id=\"" + id + '"');
}

class Report : public Workspace {
 protected:
  /// What the command writes to `file`.
  std::string report(const Words& arguments, const std::string& file, int ranks = 0) const {
    EXPECT_THAT(lockstep(Words{"report"} + arguments, {.ranks = ranks}),
                succeeds({"Wrote " + file}));
    return contents_of(dir_ / file);
  }
};

TEST_F(Report, TheCommandGivesTrainingsPageAgainWithoutTheDataset) {
  ASSERT_THAT(train("run", {"--stop-after", "7"}, 2), succeeds());
  const std::string stopped = contents_of(dir_ / "run/report.html");
  EXPECT_THAT(stopped, AllOf(has_status("stopped"), has_section("time"), has_section("scales"),
                             has_section("samples"), has_section("predictions")));
  // This job evaluates nothing, so its predictions are those of the first.
  ASSERT_THAT(train("run", {"--stop-after", "9"}), succeeds());
  const std::string written = contents_of(dir_ / "run/report.html");
  EXPECT_THAT(written, HasSubstr("The model of step 5"));

  fs::remove_all(dir_ / "data");
  const std::string again = report({"run"}, "run/report.html", 2);
  EXPECT_TRUE(again.substr(0, again.find("<footer")) == written.substr(0, written.find("<footer")));
}

TEST_F(Report, OfALiveRunAndOfADeadOne) {
  const FolderWatch watch(dir_ / "run");
  Process job(dir_.path(), training("run") + set({"steps=1000000"}));
  ASSERT_TRUE(watch.wait_for(job, "report.html"));
  kill(job.pid(), SIGSTOP);
  EXPECT_THAT(contents_of(dir_ / "run/report.html"), has_status("running"));
  EXPECT_THAT(report({"run", "--out", "live.html"}, "live.html"), has_status("running"));
  kill(job.pid(), SIGKILL);
  job.wait();
  EXPECT_THAT(report({"run"}, "run/report.html"), has_status("dead"));
}

TEST_F(Report, OfAFailedRunSaysWhy) {
  ASSERT_THAT(train("run", set({"optimizer.kind=sgd", "optimizer.lr=1e38"})), ends_with(1));
  EXPECT_THAT(contents_of(dir_ / "run/report.html"),
              AllOf(has_status("failed"), HasSubstr("not finite"), has_section("training")));
}

TEST_F(Report, OfSingleFilesOfDamagedRunsAndOfSeveral) {
  ASSERT_THAT(train("a/run", {"--stop-after", "6"}), succeeds());
  ASSERT_THAT(train("b/run", set({"steps=2"})), succeeds());
  ASSERT_THAT(lockstep(evaluating("a/run", "eval.h5")), succeeds());
  EXPECT_THAT(report({"eval.h5"}, "eval.html"),
              AllOf(has_status("evaluation"), HasSubstr("mAP"), Not(has_section("training"))));
  EXPECT_THAT(report({"a/run/best.h5"}, "a/run/best.html"), has_section("scales"));
  EXPECT_THAT(report({"a/run", "b/run", "eval.h5"}, "report.html"),
              AllOf(HasSubstr("<bdi>a/run"), HasSubstr("<bdi>b/run"), HasSubstr("<code>steps")));

  dir_.write("a/run/checkpoint.h5", "half");
  fs::remove(dir_ / "a/run/pictures.h5");
  EXPECT_THAT(report({"a/run"}, "a/run/report.html"),
              AllOf(HasSubstr("checkpoint.h5 is damaged"), has_section("training"),
                    Not(has_section("samples"))));

  EXPECT_THAT(lockstep({"report"}), fails_with(2, {"RUN... is missing"}));
  EXPECT_THAT(lockstep({"report", "a/run", "data"}), fails_with(2, {"data", "no run"}));
  EXPECT_THAT(lockstep({"report", "absent"}), fails_with(2, {"absent"}));
  for (const std::string out : {"recipe.yaml", "eval.h5", "data"}) {
    EXPECT_THAT(lockstep({"report", "a/run", "--out", out}), fails_with(2, {"is not a report"}));
  }
}

TEST_F(Report, ThatCannotBeWrittenCostsOneWarning) {
  const Words endless = set({"steps=1000000", "checkpoint_every=1", "eval_every=1"});
  const FolderWatch watch(dir_ / "run");
  Process job(dir_.path(), training("run") + endless);
  ASSERT_TRUE(watch.wait_for(job, "best.h5"));
  // The job may write its report between the two calls.
  for (std::error_code taken; !fs::create_directory(dir_ / "run/report.html", taken);) {
    fs::remove(dir_ / "run/report.html");
  }
  kill(job.pid(), SIGUSR1);
  const Outcome outcome = job.wait();
  EXPECT_THAT(outcome, ends_with(75, {"warning: The report", "report.html"}));
  EXPECT_EQ(outcome.out.find("The report"), outcome.out.rfind("The report"));
  fs::remove(dir_ / "run/report.html");
  const Words further = endless + Words{"--stop-after", std::to_string(saved_step("run") + 1)};
  ASSERT_THAT(train("run", further), succeeds({"Resuming"}));
  ASSERT_THAT(train("undisturbed", further), succeeds());
  EXPECT_TRUE(identical("undisturbed", "run"));
}

TEST_F(Report, OfOtherRunsIsKeptAndAUsersTraceToo) {
  dir_.write("a/trace.json", "{}");
  EXPECT_THAT(train("a", {"--profile"}), fails_with(2, {"trace.json exists"}));
  ASSERT_THAT(train("a", {"--stop-after", "1"}), succeeds());
  const Words again = {"a", "--out", "page.html"};
  report(again, "page.html");
  const std::string first = report(again, "page.html");
  EXPECT_NE(report({"a/checkpoint.h5", "--out", "page.html"}, "page.html"), first);
  EXPECT_EQ(contents_of(dir_ / "earlier-1/page.html"), first);
  EXPECT_FALSE(fs::exists(dir_ / "earlier-2"));
}

TEST_F(Report, AUsersOwnPageIsNotOverwrittenAndRestartMovesEveryFile) {
  dir_.write("run/report.html", "mine");
  EXPECT_THAT(train("run"), fails_with(2, {"report.html exists", "would overwrite"}));
  ASSERT_THAT(train("run", set({"steps=4"}) + Words{"--restart", "--profile"}), succeeds());
  EXPECT_EQ(contents_of(dir_ / "run/earlier-1/report.html"), "mine");
  const auto before = snapshot("run");
  ASSERT_TRUE(before.contains("trace.json"));
  ASSERT_THAT(train("run", {"--restart", "--stop-after", "1"}), succeeds());
  EXPECT_EQ(snapshot("run/earlier-2"), before);
}

}  // namespace
}  // namespace lockstep::testing
