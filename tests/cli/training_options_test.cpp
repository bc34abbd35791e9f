#include <algorithm>

#include "cli/workspace.hpp"

// The arithmetic of these is compared with PyTorch's in tests/peers/test_training_options.py.
namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class TrainingOptions : public Workspace {
 protected:
  Tensor tensor(const std::string& run, const std::string& path) const {
    return open(run + "/checkpoint.h5").read(path);
  }
};

class KeepThePromise : public TrainingOptions, public ::testing::WithParamInterface<Words> {};

TEST_P(KeepThePromise, OnOtherRanksAndAcrossAResume) {
  const Words keys = set(GetParam());
  ASSERT_THAT(train("alone", keys), succeeds());
  ASSERT_THAT(train("split", keys + Words{"--stop-after", "2"}, 2), succeeds());
  ASSERT_THAT(train("split", keys + Words{"--stop-after", "7"}), succeeds());
  ASSERT_THAT(train("split", keys, 3), succeeds());
  EXPECT_TRUE(identical("alone", "split"));

  ASSERT_THAT(lockstep(evaluating("split", "again.h5")), succeeds());
  EXPECT_EQ(open("again.h5").read_array<double>("eval/mAP").back(),
            open("alone/results.h5").read_array<double>("eval/mAP").back());
}

INSTANTIATE_TEST_SUITE_P(
    Together, KeepThePromise,
    ::testing::Values(Words{"ema.decay=0.9", "ema.ramp=paddle", "optimizer.clip_norm=0.1",
                            "freeze.layers=[backbone]", "freeze.steps=3"},
                      Words{"swa.start=4", "swa.period=2", "swa.lr_factor=2",
                            "precise_bn.batches=3", "freeze.layers=[backbone.conv1]"}));

TEST_F(TrainingOptions, FrozenLayersStayAsTheyAreUntilTheirStep) {
  const Words keys = set({"freeze.except=[heads.]", "freeze.steps=3", "optimizer.weight_decay=1"});
  ASSERT_THAT(train("one", keys + Words{"--stop-after", "1"}), succeeds());
  ASSERT_THAT(train("on", keys + Words{"--stop-after", "3"}), succeeds());
  const Words frozen{"model/backbone.conv1.weight", "model/backbone.bn1.running_mean",
                     "optimizer/exp_avg/backbone.conv1.weight"};
  for (const std::string& path : frozen) EXPECT_EQ(tensor("on", path), tensor("one", path)) << path;
  EXPECT_NE(tensor("on", "model/heads.weight"), tensor("one", "model/heads.weight"));
  ASSERT_THAT(train("on", keys + Words{"--stop-after", "4"}), succeeds());
  for (const std::string& path : frozen) EXPECT_NE(tensor("on", path), tensor("one", path)) << path;
}

TEST_F(TrainingOptions, AnAverageLeavesTrainingAsItIs) {
  ASSERT_THAT(train("plain"), succeeds());
  ASSERT_THAT(train("averaged", set({"ema.decay=0.9", "ema.ramp=paddle"})), succeeds());
  EXPECT_EQ(tensor("averaged", "optimizer/trained/heads.weight"),
            tensor("plain", "model/heads.weight"));
  EXPECT_NE(tensor("averaged", "model/heads.weight"), tensor("plain", "model/heads.weight"));
}

TEST_F(TrainingOptions, TrainingCanGoOnFromAnAverageOfSomeOfItsSteps) {
  const std::string path = "model/heads.weight";
  const Words keys = set({"ema.decay=0.75", "ema.ramp=none", "ema.start=2", "ema.end=4"});
  std::vector<std::vector<float>> models;
  for (const char* step : {"2", "3", "4"}) {
    ASSERT_THAT(train("parts", keys + Words{"--stop-after", step}), succeeds());
    models.push_back(tensor("parts", path).to_floats());
  }
  ASSERT_NE(models[0], models[1]);
  std::vector<float> average(models[0].size());
  std::ranges::transform(models[0], models[1], average.begin(),
                         [](float second, float third) { return 0.75F * second + 0.25F * third; });
  EXPECT_THAT(models[2], ::testing::Pointwise(::testing::FloatNear(1e-7F), average));

  ASSERT_THAT(train("parts", keys), succeeds());
  ASSERT_THAT(train("whole", keys), succeeds());
  EXPECT_TRUE(identical("parts", "whole"));
  EXPECT_FALSE(open("whole/checkpoint.h5").contains("optimizer/trained"));
  EXPECT_THAT(train("never", keys + set({"ema.end=2"})), fails_with(2, {"after ema.start"}));
}

TEST_F(TrainingOptions, AChangedRecipeStillEndsWithItsAverageAndPreciseBn) {
  const Words accept{"--accept-changes"};
  const Words swa = set({"schedule.kind=constant", "swa.start=1", "swa.period=2"});
  ASSERT_THAT(train("short", swa + set({"steps=5"})), succeeds());
  ASSERT_THAT(train("cut", swa + Words{"--stop-after", "6"}), succeeds());
  ASSERT_THAT(train("cut", swa + set({"steps=6"}) + accept), succeeds());
  // Both have averaged steps 3 and 5.
  EXPECT_EQ(tensor("cut", "model/heads.weight"), tensor("short", "model/heads.weight"));

  const Words precise = swa + set({"steps=5", "precise_bn.batches=2"});
  ASSERT_THAT(train("precise", precise), succeeds());
  ASSERT_THAT(train("short", precise + accept), succeeds());
  const std::string statistic = "model/backbone.bn1.running_var";
  EXPECT_EQ(tensor("short", statistic), tensor("precise", statistic));
}

TEST_F(TrainingOptions, FreezingWorksWithPowerSgd) {
  const Words keys = set({"freeze.layers=[backbone]", "freeze.steps=3", "steps=5"});
  EXPECT_THAT(train("low", keys + set({"gradients.compression=powersgd"}), 2), succeeds());
}

TEST_F(TrainingOptions, ScoresByOtherRulesAreNotComparedWithTheBest) {
  ASSERT_THAT(train("run"), succeeds({"Best: step 5  mAP 1.0000"}));
  EXPECT_THAT(train("run", Words{"--accept-changes"} + set({"eval.flip=true"})),
              succeeds({"best so far", "kept as run/best-step-5.h5"}));
}

TEST_F(TrainingOptions, PrefixesMustNameSomething) {
  EXPECT_THAT(train("run", set({"freeze.layers=[backbon.]"})),
              fails_with(2, {"freeze.layers", "'backbon.'", "backbone, heads"}));
  EXPECT_THAT(train("run", set({"freeze.layers=[backbone, heads]"})),
              fails_with(2, {"nothing to train"}));
  EXPECT_THAT(train("run", set({"optimizer.lr_factors=[head.=2]"})), fails_with(2, {"'head.'"}));
  EXPECT_THAT(train("run", set({"optimizer.decays=[heads]"})), fails_with(2, {"heads.=10"}));
  EXPECT_THAT(train("run", set({"sparsity.strength=0.1"})), fails_with(2, {"Darknet"}));
}

TEST_F(TrainingOptions, ARecipeForALargerDatasetIsRefusedWithSettingsThatFit) {
  dir_.write("recipe.yaml",
             "{task: reid, batch: 16, epochs: 2, image.size: [16, 8], model.backbone: resnet8, "
             "schedule.warmup_steps: 2000, freeze: {layers: [backbone.], steps: 1000}}");
  const Words remedy{"schedule.warmup_steps=0", "freeze.steps=0"};
  EXPECT_THAT(train("run"), fails_with(2, remedy));
  EXPECT_THAT(lockstep({"plan", "recipe.yaml", "--data", "data"}), fails_with(2, remedy));
  const Outcome mended = train("run", set(remedy));
  EXPECT_THAT(mended, succeeds());
  EXPECT_THAT(mended.out, Not(HasSubstr("warning")));
  EXPECT_THAT(train("trial", set({"epochs=1"})), succeeds({"frozen layers never train"}));
}

TEST_F(TrainingOptions, AScheduleIsRefusedFromHalfOfTheRunOn) {
  const auto plan = [&](const std::string& keys) {
    dir_.write("recipe.yaml",
               "{task: reid, batch: 16, image.size: [16, 8], model.backbone: resnet8, "
               "freeze.layers: [backbone.], " +
                   keys + "}");
    return lockstep({"plan", "recipe.yaml", "--data", "data"});
  };
  // An epoch has three steps.
  EXPECT_THAT(plan("epochs: 20, schedule.warmup_steps: 29, freeze.steps: 29"), succeeds());
  EXPECT_THAT(plan("epochs: 20, schedule.warmup_steps: 30"),
              fails_with(2, {"only 60 steps", "--set schedule.warmup_steps=6"}));
  EXPECT_THAT(plan("epochs: 20, freeze.steps: 30"), fails_with(2, {"--set freeze.steps=6"}));
  EXPECT_THAT(plan("steps: 60, schedule.warmup_steps: 30"), succeeds());
}

TEST_F(TrainingOptions, TheScheduleIsExplained) {
  const Outcome outcome = train("run", set({"steps=30"}));
  EXPECT_THAT(outcome, succeeds({"30 steps", "epochs and 480 images seen", "Expected time: "}));
  EXPECT_THAT(outcome.out, Not(HasSubstr("warning")));
}

}  // namespace
}  // namespace lockstep::testing
