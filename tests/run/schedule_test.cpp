#include "run/recipe/schedule.hpp"

#include "lockstep/base/random.hpp"
#include "lockstep/run/recipe/recipe.hpp"

#include "run/recipe/schedule_warnings.hpp"
#include "run/train/progress.hpp"
#include "support/throws.hpp"

namespace lockstep::run {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using testing::throws_with;

/// Two steps to an epoch.
Schedule schedule_of(const std::vector<std::string>& keys) {
  return {config::Recipe::parse(common_keys(), "task: reid\nbatch: 4\noptimizer.lr: 1", keys), 11};
}

void expect_rates(const std::vector<std::string>& keys, const std::vector<double>& expected) {
  const Schedule schedule = schedule_of(keys);
  std::vector<double> rates;
  for (Index step = 1; step <= schedule.steps(); ++step)
    rates.push_back(schedule.learning_rate(step));
  EXPECT_THAT(rates, Pointwise(DoubleNear(1e-6), expected));
}

// The expected rates in these two are those of torch.optim.lr_scheduler.
TEST(Schedule, StepsAsLinearLrChainedWithMultiStepLr) {
  expect_rates({"epochs=4", "schedule.kind=step", "schedule.milestones=[1, 3]",
                "schedule.warmup_steps=3", "schedule.warmup_factor=0.1"},
               {0.1, 0.4, 0.07, 0.1, 0.1, 0.1, 0.01, 0.01});
}

TEST(Schedule, FallsAsLinearLrFollowedByCosineAnnealingLr) {
  expect_rates({"steps=7", "schedule.kind=cosine", "schedule.final_lr=0.2",
                "schedule.warmup_steps=2", "schedule.warmup_factor=0.5"},
               {0.5, 0.75, 1.0, 0.9236068, 0.7236068, 0.4763932, 0.2763932});
}

TEST(Schedule, FallsAsLinearLrFollowedByPolynomialLr) {
  expect_rates({"steps=6", "schedule.kind=polynomial", "schedule.warmup_steps=2"},
               {0.5, 1.0, 1.0, 0.5625, 0.25, 0.0625});
  expect_rates({"steps=4", "schedule.kind=polynomial", "schedule.power=1", "schedule.final_lr=0.2"},
               {1.0, 0.8, 0.6, 0.4});
}

TEST(Schedule, AFallMayEndBeforeTheRun) {
  expect_rates({"steps=4", "schedule.kind=cosine", "schedule.end_step=2", "schedule.final_lr=0.2"},
               {1.0, 0.6, 0.2, 0.2});
}

TEST(Schedule, WarmUpFromZeroWastesNoStep) {
  expect_rates({"steps=6", "schedule.warmup_fraction=0.7"}, {0.25, 0.5, 0.75, 1, 1, 1});
  expect_rates({"steps=2", "schedule.warmup_steps=4", "schedule.kind=cosine"}, {0.25, 0.5});
  EXPECT_DOUBLE_EQ(schedule_of({"steps=100", "schedule.warmup_fraction=0.29"}).learning_rate(1),
                   1.0 / 29);
}

TEST(Schedule, WarmsUpInEachWay) {
  const auto warm = [](const char* kind, const char* factor, const std::vector<double>& rates) {
    expect_rates(
        {"steps=3", "schedule.warmup_epochs=1", fmt::format("schedule.warmup_kind={}", kind),
         fmt::format("schedule.warmup_factor={}", factor)},
        rates);
  };
  warm("constant", "0.25", {0.25, 0.25, 1});
  warm("exponential", "0.25", {0.25, 0.5, 1});
  warm("quartic", "0", {0.0625, 1, 1});
  EXPECT_THAT([&] { warm("constant", "0", {}); }, throws_with<BadInput>("warmup_factor"));
}

TEST(Schedule, DropsAtStepsByTheirOwnFactors) {
  expect_rates({"steps=4", "schedule.kind=step", "schedule.milestone_steps=[1, 3]",
                "schedule.gammas=[10, 0.01]"},
               {1, 10, 10, 0.1});
  EXPECT_THAT([] { schedule_of({"steps=4", "schedule.gammas=[2]"}); },
              throws_with<BadInput>("1 factors, for 0 milestones"));
}

TEST(Schedule, ByEpochIsFastReids) {
  const auto market = [](std::vector<std::string> keys) {
    keys.insert(keys.end(), {"batch=64", "schedule.by_epoch=true", "schedule.warmup_steps=2000"});
    return Schedule(config::Recipe::parse(common_keys(), "task: reid\noptimizer.lr: 1", keys),
                    12936);
  };
  const auto in_epoch = [](const Schedule& schedule, Index epoch) {
    EXPECT_EQ(schedule.learning_rate(202 * epoch + 1), schedule.learning_rate(202 * epoch + 202));
    return schedule.learning_rate(202 * epoch + 1);
  };
  const Schedule steps =
      market({"epochs=120", "schedule.kind=step", "schedule.milestones=[40, 90]"});
  EXPECT_EQ(in_epoch(steps, 48), 1);
  EXPECT_EQ(in_epoch(steps, 49), 0.1);
  const Schedule cosine = market({"epochs=60", "schedule.kind=cosine", "schedule.delay_epochs=30"});
  EXPECT_EQ(in_epoch(cosine, 30), 1);
  EXPECT_NEAR(in_epoch(cosine, 45), 0.5, 1e-12);
}

// Darknet's are those that it logs, and Paddle's those of its PiecewiseDecay.
TEST(Schedule, InPeersFormsNothingFallsWithinTheWarmUp) {
  const auto rates = [](const char* form, const char* kind, const std::vector<double>& expected) {
    expect_rates({"steps=6", "schedule.kind=step", "schedule.milestone_steps=[1, 5]",
                  "schedule.warmup_steps=4", form, kind},
                 expected);
  };
  rates("schedule.form=darknet", "schedule.warmup_kind=quartic",
        {0.00390625, 0.0625, 0.31640625, 0.1, 0.01, 0.01});
  rates("schedule.form=successive", "schedule.warmup_kind=linear", {0, 0.25, 0.5, 0.75, 0.1, 0.01});
  expect_rates({"steps=4", "schedule.form=darknet", "schedule.kind=polynomial", "schedule.power=1",
                "schedule.delay_steps=0", "schedule.warmup_steps=3"},
               {1.0 / 3, 2.0 / 3, 0.25, 0});
}

// These are the rates of fast-reid's schedulers under its LRScheduler hook.
TEST(Schedule, FastReidsMilestonesWaitForTheDelayAndTheWarmUp) {
  const auto rates = [](std::vector<std::string> keys, const std::vector<double>& expected) {
    keys.insert(keys.end(), {"epochs=4", "schedule.by_epoch=true", "schedule.form=fast-reid",
                             "schedule.warmup_factor=0.2"});
    expect_rates(keys, expected);
  };
  rates({"schedule.kind=step", "schedule.milestones=[1]", "schedule.delay_epochs=2"},
        {1, 1, 1, 1, 1, 1, 0.1, 0.1});
  rates({"schedule.kind=step", "schedule.milestones=[1]", "schedule.warmup_steps=4"},
        {0.2, 0.4, 0.6, 0.8, 0.1, 0.1, 0.1, 0.1});
  rates({"schedule.kind=cosine", "schedule.warmup_steps=2"},
        {0.2, 0.6, 0.75, 0.75, 0.25, 0.25, 0, 0});
}

TEST(Schedule, SwaRestartsACosineEachPeriod) {
  expect_rates({"steps=6", "swa.start=2", "swa.period=2", "swa.lr_factor=3", "swa.final_lr=1"},
               {1, 1, 3, 2, 3, 2});
}

TEST(Schedule, OneOfThreeWarmUpLengthsCounts) {
  const std::string yaml = "{task: reid, batch: 4, steps: 10, schedule.warmup_steps: 7";
  const auto overridden =
      config::Recipe::parse(common_keys(), yaml + "}", {"schedule.warmup_fraction=0.3"});
  EXPECT_EQ(Schedule(overridden, 11).warmup_steps(), 3);
  EXPECT_THAT([&] { config::Recipe::parse(common_keys(), yaml + ", schedule.warmup_epochs: 1}"); },
              throws_with<BadInput>("say the same thing"));
}

std::vector<std::string> doubts_of(Index images, const std::vector<std::string>& keys) {
  const config::Recipe recipe = parse_recipe(
      "{task: classify, batch: 192, steps: 250000, optimizer.lr: 0.01, "
      "tuned_for: {batch: 192, lr: 0.01, steps: 250000}, "
      "schedule: {kind: step, warmup_steps: 4000, milestone_steps: [150000, 200000]}}",
      "recipe", keys);
  return schedule_warnings(recipe, Schedule(recipe, images), images);
}

TEST(Advice, DoubtsOnlyWhatDoesNotMatch) {
  constexpr Index kCoco = 117266;
  EXPECT_THAT(doubts_of(kCoco, {}), ElementsAre());
  EXPECT_THAT(doubts_of(kCoco, {"batch=96", "optimizer.lr=0.005", "steps=500000"}), ElementsAre());
  EXPECT_THAT(doubts_of(kCoco, {"batch=96"}),
              ElementsAre(HasSubstr("--set optimizer.lr=0.005"),
                          HasSubstr("--set steps=500000 --set schedule.warmup_steps=8000 --set "
                                    "'schedule.milestone_steps=[300000,400000]'")));
  EXPECT_THAT(doubts_of(300, {"batch=12"}),
              ElementsAre(AllOf(HasSubstr("10000 times"), HasSubstr("--set steps=7500 ")),
                          HasSubstr("--set optimizer.lr=0.000625")));
  EXPECT_THAT(doubts_of(kCoco, {"steps=5000"}),
              ElementsAre(HasSubstr("warmup_steps=500"), HasSubstr("never drops")));
  EXPECT_THAT(doubts_of(kCoco, {"freeze.layers=[a]", "freeze.steps=249999", "swa.start=249999"}),
              ElementsAre());
  EXPECT_THAT(doubts_of(kCoco, {"freeze.layers=[a]", "freeze.steps=250000", "swa.start=250000"}),
              ElementsAre(HasSubstr("--set freeze.steps=25000"), HasSubstr("averages nothing")));
}

TEST(Advice, GivesValuesThatItWouldNotDoubtInTurn) {
  // As many images as were published would be 160,000 epochs.
  EXPECT_THAT(doubts_of(300, {"batch=2", "optimizer.lr=1e-4", "eval_every=10000"}),
              ElementsAre(HasSubstr("For 300 epochs: --set steps=45000 --set eval_every=1800 ")));
  EXPECT_THAT(doubts_of(3000, {"steps=20000"}), ElementsAre(HasSubstr("=[12000,16000]")));
  EXPECT_THAT(doubts_of(1920, {"steps=100000"}).front(),
              AllOf(HasSubstr("--set steps=3000 "), HasSubstr("=[1800,2400]")));
}

TEST(Schedule, NeedsALength) {
  EXPECT_THAT([] { schedule_of({}); }, throws_with<BadInput>("`steps` or `epochs`"));
  EXPECT_THAT([] { schedule_of({"epochs=1", "batch=12"}); }, throws_with<BadInput>("11 images"));
}

TEST(Schedule, CountsWhatIsStillToCome) {
  for (Index trial = 0; trial < 50; ++trial) {
    Random random(0, trial, 0, "schedule");
    const Schedule schedule = schedule_of({fmt::format("steps={}", 1 + random.below(30)),
                                           fmt::format("eval_every={}", random.below(7)),
                                           fmt::format("checkpoint_every={}", random.below(7))});
    Index evaluations = 0;
    Index saves = 0;
    for (Index step = schedule.steps(); step >= 0; --step) {
      evaluations += schedule.evaluates_after(step) ? 1 : 0;
      saves += schedule.saves_after(step) ? 1 : 0;
      ASSERT_EQ(schedule.evaluations_from(step), evaluations);
      ASSERT_EQ(schedule.saves_from(step), saves);
    }
  }
}

TEST(Progress, TimeLeftIsRightAfterAResumeAndAllowsForEvaluations) {
  const Schedule schedule = schedule_of({"steps=1000", "eval_every=950", "checkpoint_every=0"});
  Progress progress(schedule, 4, 120);
  progress.stepped(899, {.loss = 2}, 60, 50);
  progress.stepped(900, {.loss = 1.5}, 2, 0.5);
  // 100 steps, and two evaluations guessed at 30 batches of a third of a step.
  EXPECT_EQ(progress.text(),
            "step 900/1000  epoch 450  loss 1.500  2 images/s  wait 25%  4:00 left");
  progress.evaluated(1800);
  progress.saved(5);
  EXPECT_EQ(clock_time(progress.seconds_left()), "1:03:30");
}

TEST(Progress, FollowsAChangeOfPace) {
  const Schedule schedule = schedule_of({"steps=2000", "checkpoint_every=0"});
  Progress progress(schedule, 4, 0);
  for (Index step = 1; step <= 1000; ++step) progress.stepped(step, {}, step <= 800 ? 3 : 1, 0);
  EXPECT_NEAR(progress.seconds_left(), 1000, 10);
}

}  // namespace
}  // namespace lockstep::run
