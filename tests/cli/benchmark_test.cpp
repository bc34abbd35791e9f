#include "cli/workspace.hpp"

namespace lockstep::testing {
namespace {

class Benchmark : public Workspace {
 protected:
  Benchmark() : Workspace("classify") {}
};

TEST_F(Benchmark, ATargetEndsTrainingUntilItIsRaised) {
  ASSERT_THAT(train("run", set({"target=0"}), 2), succeeds({"reaches the target", "Done after 5"}));
  EXPECT_EQ(result<std::string>("run", "status"), "done");
  EXPECT_THAT(train("run", set({"target=0"})), succeeds({"already done: step 5"}));

  ASSERT_THAT(train("run", {"--accept-changes"}), succeeds({"Done after 10"}));
  ASSERT_THAT(train("straight"), succeeds());
  EXPECT_TRUE(identical("run", "straight"));
  EXPECT_TRUE(result<bool>("run", "exact"));
}

TEST_F(Benchmark, TheLogLosesNothingAndHidesNoTime) {
  EXPECT_THAT(train("run", {"--mlperf-log", "recipe.yaml"}), fails_with(2, {"is no MLPerf log"}));

  ASSERT_THAT(train("run", {"--mlperf-log", "log", "--stop-after", "1"}), succeeds());
  EXPECT_THAT(train("run", {"--mlperf-log", "other"}), fails_with(2, {"lacks the start"}));
  EXPECT_EQ(result<std::string>("run", "status"), "stopped");

  const std::string first = contents_of(dir_ / "log");
  ASSERT_THAT(train("run", {"--mlperf-log", "log", "--stop-after", "1", "--restart"}), succeeds());
  EXPECT_EQ(contents_of(dir_ / "earlier-1/log"), first);
}

}  // namespace
}  // namespace lockstep::testing
