// The number of ranks changes how long a run takes and nothing else.

#include "cli/workspace.hpp"
#include "support/datasets.hpp"

namespace lockstep::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

class Promise : public Workspace, public ::testing::WithParamInterface<std::string> {
 protected:
  Promise() : Workspace(GetParam()) {}

  void expect_same_on(const std::vector<int>& rank_counts, const Words& options) const {
    ASSERT_THAT(train("alone", options), succeeds());
    for (const int ranks : rank_counts) {
      const std::string out = std::to_string(ranks);
      ASSERT_THAT(train(out, options, ranks), succeeds({out + " rank"}));
      EXPECT_TRUE(identical("alone", out));
      EXPECT_EQ(snapshot("alone").at("checkpoint.h5"), snapshot(out).at("checkpoint.h5"));
      EXPECT_TRUE(result<bool>(out, "exact"));
      EXPECT_EQ(open(out + "/results.h5").read("timing/step").shape, Shape{ranks});
    }
  }
};

TEST_P(Promise, HoldsOnAnyRankCount) {
  expect_same_on({1, 2, 3, 4, 8}, {});
  EXPECT_THAT(lockstep({"diff", "alone", "8"}), succeeds({"identical"}));
}

TEST_P(Promise, HoldsForAwkwardSizes) {
  Words keys = {"batch=21", "lanes=7", "image.size=[19, 11]", "steps=4", "eval_every=3"};
  if (GetParam() == "reid") keys.emplace_back("sampler.per_identity=3");
  expect_same_on({2, 3, 5, 7}, set(keys));
}

TEST_P(Promise, HoldsWithOneImageInALaneAndRanksWithNothingToEvaluate) {
  std::filesystem::remove_all(dir_ / "data");
  const DatasetShape tiny{.classes = 3, .images = 5, .test_images = 1};
  GetParam() == "reid" ? write_market(dir_ / "data", tiny)
                       : write_class_folders(dir_ / "data", tiny);
  expect_same_on({5}, set({"batch=12", "lanes=12", "steps=3"}));
}

TEST_P(Promise, HoldsOnAnyThreadCount) {
  ASSERT_THAT(train("one"), succeeds());
  ASSERT_THAT(lockstep(training("two", 2)), succeeds({"2 threads"}));
  ASSERT_THAT(lockstep(training("five", 5)), succeeds({"5 threads"}));
  EXPECT_TRUE(identical("one", "two"));
  EXPECT_TRUE(identical("one", "five"));
}

TEST_P(Promise, HoldsAcrossAStopAndAnotherRankCount) {
  ASSERT_THAT(train("whole"), succeeds());
  ASSERT_THAT(train("parts", {"--stop-after", "7"}, 2), succeeds({"stopped after step 7"}));
  EXPECT_EQ(result<std::string>("parts", "status"), "stopped");
  EXPECT_EQ(result<Index>("parts", "step"), 7);
  ASSERT_THAT(train("parts", {}, 3), succeeds({"Resuming after step 7", "fall unevenly"}));
  EXPECT_TRUE(identical("whole", "parts"));
  EXPECT_TRUE(result<bool>("parts", "exact"));
}

TEST_P(Promise, HoldsWhenAStopPutsOffAnEvaluation) {
  ASSERT_THAT(train("whole"), succeeds());
  const auto evaluated = [&] { return open("parts/results.h5").read_array<Index>("eval/step"); };
  ASSERT_THAT(train("parts", {"--stop-after", "0"}), succeeds());
  ASSERT_THAT(train("parts", {"--stop-after", "5"}), succeeds());
  EXPECT_THAT(evaluated(), ElementsAre());
  ASSERT_THAT(train("parts", {"--stop-after", "10"}), succeeds());
  EXPECT_THAT(evaluated(), ElementsAre(5));
  ASSERT_THAT(train("parts"), succeeds());
  EXPECT_THAT(evaluated(), ElementsAre(5, 10));
  EXPECT_TRUE(identical("whole", "parts"));
}

TEST_P(Promise, EvalGivesTheRunsFiguresOnAnyRankCount) {
  ASSERT_THAT(train("run"), succeeds());
  ASSERT_THAT(lockstep(evaluating("run/checkpoint.h5", "alone.h5")), succeeds());
  ASSERT_THAT(lockstep(evaluating("run/checkpoint.h5", "file.h5"), {.ranks = 3}), succeeds());
  ASSERT_THAT(
      lockstep(evaluating("recipe.yaml", "weights.h5") + set({"model.weights=run/checkpoint.h5"})),
      succeeds());

  const io::Hdf5Reader run = open("run/results.h5");
  for (const char* name : {"alone.h5", "file.h5", "weights.h5"}) {
    const io::Hdf5Reader file = open(name);
    EXPECT_EQ(file.attribute<std::string>("/", "status"), "done");
    EXPECT_EQ(file.attribute("/", "fingerprint"), run.attribute("/", "fingerprint")) << name;
    for (const std::string& metric : run.datasets("eval")) {
      if (metric == "step") continue;
      EXPECT_THAT(file.read_array<double>("eval/" + metric),
                  ElementsAre(run.read_array<double>("eval/" + metric).back()));
    }
  }
  EXPECT_THAT(lockstep({"diff", "alone.h5", "file.h5"}), succeeds());
}

TEST_P(Promise, IsGivenUpByALaneForEachRankWhichAgreesToRounding) {
  // Adam divides a gradient by its own size, and so magnifies the rounding of a vanishing one.
  const Words options = set({"lanes=ranks", "steps=4", "optimizer.kind=sgd"});
  const auto losses = [&](const std::string& run) {
    return open(run + "/results.h5").read_array<double>("train/loss");
  };
  ASSERT_THAT(train("1", options), succeeds());
  for (const int ranks : {2, 4}) {
    const std::string out = std::to_string(ranks);
    ASSERT_THAT(train(out, options, ranks), succeeds({"not exact"}));
    EXPECT_FALSE(result<bool>(out, "exact"));
    EXPECT_THAT(losses(out), Pointwise(DoubleNear(1e-4), losses("1")));
    const io::Hdf5Reader one = open("1/checkpoint.h5");
    const io::Hdf5Reader many = open(out + "/checkpoint.h5");
    for (const std::string& name : one.datasets("model")) {
      EXPECT_THAT(many.read_array<double>("model/" + name),
                  Pointwise(DoubleNear(1e-4), one.read_array<double>("model/" + name)))
          << name;
    }
    EXPECT_THAT(lockstep({"diff", "1", out}), ends_with(1, {"/model/", "differs"}));
  }
}

TEST_P(Promise, IsOfAModelThatLearns) {
  ASSERT_THAT(train("run", set({"steps=60", "eval_every=0"})), succeeds());
  const io::Hdf5Reader results = open("run/results.h5");
  const std::vector<double> losses = results.read_array<double>("train/loss");
  EXPECT_LT(losses.back(), 0.8 * losses.front());
  EXPECT_GT(results.read_array<double>(GetParam() == "reid" ? "eval/mAP" : "eval/top1").back(),
            0.7);
}

INSTANTIATE_TEST_SUITE_P(Task, Promise, ::testing::Values("reid", "classify"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace lockstep::testing
