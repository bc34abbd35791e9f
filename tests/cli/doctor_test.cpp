#include "lockstep/run/perf/step_split.hpp"

#include "cli/workspace.hpp"

namespace lockstep::testing {
namespace {

class Doctor : public Workspace {};

TEST_F(Doctor, ExaminesOneRankWithoutARecipe) {
  EXPECT_THAT(lockstep({"doctor", "--threads", "1"}),
              succeeds({"1 rank with 1 thread", "right on every rank", "Verdict: all is well."}));
}

TEST_F(Doctor, RefusesBadInputBeforeItMeasures) {
  EXPECT_THAT(lockstep({"doctor", "--data", "data"}), fails_with(2, {"--data needs a recipe"}));
  const Outcome outcome = lockstep({"doctor", "recipe.yaml", "--set", "bach=8"});
  EXPECT_THAT(outcome, fails_with(2, {"batch"}));
  EXPECT_EQ(outcome.out, "");
}

TEST_F(Doctor, PredictsTheTrafficThatTrainingThenRecords) {
  ASSERT_THAT(train("run", {"--stop-after", "4"}, 2),
              succeeds({"Time of a step, as the mean of 2", "statistics"}));
  const io::Hdf5Reader results = open("run/results.h5");
  const auto timing = [&](const std::string& name) {
    return results.read_array<double>("timing/" + name).at(1);
  };
  EXPECT_EQ(timing("steps"), 4);
  EXPECT_NEAR(timing("compute") + timing("statistics") + timing("gradients"), timing("step"), 1e-4);

  Words expected = {"Predicted step", "within "};
  for (const std::string channel : {"statistics", "gradients"}) {
    EXPECT_GT(timing(channel), 0);
    expected.push_back(fmt::format("{} sent in {} collectives",
                                   data_size(timing(channel + "_bytes_per_step")),
                                   static_cast<int>(timing(channel + "_collectives_per_step"))));
  }
  EXPECT_THAT(lockstep({"doctor", "recipe.yaml", "--data", "data", "--threads", "1"}, {.ranks = 2}),
              succeeds(expected));
}

TEST_F(Doctor, AdvisesARankCountThatDividesTheLanes) {
  EXPECT_THAT(lockstep({"doctor", "recipe.yaml", "--threads", "1"}, {.ranks = 3}),
              succeeds({"Verdict", "such as -np 2"}));
}

}  // namespace
}  // namespace lockstep::testing
