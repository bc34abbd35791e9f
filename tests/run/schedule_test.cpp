#include "lockstep/run/schedule.hpp"

#include "lockstep/base/random.hpp"
#include "lockstep/run/recipe.hpp"

#include "run/progress.hpp"
#include "support/throws.hpp"

namespace lockstep::run {
namespace {

using ::testing::DoubleNear;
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
