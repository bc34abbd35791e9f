#include <nlohmann/json.hpp>

#include "cli/workspace.hpp"
#include "support/scoped_variable.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

class Memory : public Workspace {
 protected:
  static Words larger() { return set({"image.size=[40, 24]", "batch=16", "lanes=8", "steps=3"}); }

  static Words limit(std::size_t bytes) { return {"--memory-limit", fmt::format("{}B", bytes)}; }

  Outcome planning(const Words& more) const {
    return lockstep(Words{"plan", "recipe.yaml", "--data", "data", "--threads", "1"} + larger() +
                    more);
  }

  nlohmann::json shares(const Words& more) const {
    return nlohmann::json::parse(planning(more + Words{"--json"}).out)["shares"];
  }
};

TEST_F(Memory, PlanAgreesWithTheArithmeticOfResNet50) {
  dir_.write("resnet50.yaml", "{task: classify, batch: 8, steps: 1, optimizer.lr: 0.1}");
  const auto plan =
      nlohmann::json::parse(lockstep({"plan", "resnet50.yaml", "--ranks", "4", "--json"}).out);
  // torchvision's figures: 25,557,032 parameters, and 4.089 G multiply-adds, of which the stem has
  // 0.118. A step is three passes, but the stem needs no data gradient.
  EXPECT_EQ(plan["parameters"], 25'557'032);
  ASSERT_EQ(plan["shares"].size(), 1);
  const auto share = plan["shares"][0];
  EXPECT_NEAR(share["flops"].get<double>() / 2 / 2e9, 3 * 4.089 - 0.118, 0.002);
  EXPECT_NEAR(share["gradient_bytes"].get<double>() / (25'557'032 * 4.0), 2 * 3 / 4.0, 0.001);
  // Each norm forward and back, but for the shortcuts' four, which travel with others as the loss
  // does.
  EXPECT_EQ(share["statistics_collectives"], 2 * (53 - 4));
}

TEST_F(Memory, PlanShowsUnevenShares) {
  EXPECT_THAT(planning({"--ranks", "3"}), succeeds({"Each of ranks 0 to 1, with 3 lanes",
                                                    "Rank 2, with 2 lanes", "peak memory"}));
  EXPECT_THAT(planning({"--ranks", "9"}), fails_with(2, {"at most 8 ranks"}));
}

TEST_F(Memory, ALimitBringsRecomputationAndTheSameResult) {
  const std::size_t tight = shares({})[0]["peak_bytes"].get<std::size_t>() * 9 / 10;
  EXPECT_LE(shares(limit(tight))[0]["peak_bytes"], tight);
  ASSERT_THAT(train("free", larger()), succeeds());
  EXPECT_THAT(train("tight", larger() + limit(tight)), succeeds({"it recomputes"}));
  EXPECT_TRUE(identical("free", "tight"));
}

TEST_F(Memory, WhatCannotFitIsRefusedWithWhatWould) {
  const std::size_t bytes = shares({"--ranks", "4"})[0]["peak_bytes"];
  EXPECT_THAT(train("run", larger() + limit(bytes)), fails_with(2, {"does not fit", "on 4 ranks"}));
  EXPECT_FALSE(std::filesystem::exists(dir_ / "run/checkpoint.h5"));
  EXPECT_THAT(train("run", larger() + limit(bytes), 4), succeeds());
  EXPECT_THAT(planning(limit(1000)), fails_with(2, {"smaller model.backbone"}));
}

TEST_F(Memory, TheBatchThatIsSuggestedFits) {
  const Words plan{"plan", "recipe.yaml", "--threads", "1", "--memory-limit", "32MiB"};
  const std::string message = lockstep(plan + larger() + set({"batch=512"})).err;
  const std::size_t at = message.find("batch=");
  ASSERT_NE(at, std::string::npos) << message;
  const std::string advice = message.substr(at, message.find('.', at) - at);
  EXPECT_THAT(lockstep(plan + larger() + set({advice})), succeeds());
}

TEST_F(Memory, TheLeastAddressSpaceThatPlanAcceptsServesTrainingAndResuming) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer reserves terabytes";
#endif
  // Its checkpoints take more memory than its steps do.
  const Words model = set({"model.backbone=resnet18", "batch=8", "steps=2"});
  const auto plan_in = [&](rlim_t bytes) {
    return lockstep(Words{"plan", "recipe.yaml", "--data", "data", "--threads", "1"} + model,
                    {.address_space_limit = bytes});
  };
  rlim_t refused = 0;
  rlim_t accepted = rlim_t{8} << 30U;
  while (accepted - refused > 32 << 20U) {
    const rlim_t middle = (refused + accepted) / 2;
    (plan_in(middle).code == 0 ? accepted : refused) = middle;
  }
  EXPECT_THAT(plan_in(refused), fails_with(2, {"does not fit"}));
  EXPECT_THAT(plan_in(accepted - (400 << 20U)), fails_with(2, {"to write a checkpoint"}));
  for (const Words& stop : {Words{"--stop-after", "1"}, Words{}}) {
    EXPECT_THAT(lockstep(training("run") + model + stop, {.address_space_limit = accepted}),
                succeeds());
  }
}

TEST_F(Memory, PlanSharesTheHostAmongRanksOnTheCpu) {
  const ScopedVariable granted("SLURM_MEM_PER_NODE", "400");
  EXPECT_THAT(planning({"--ranks", "1"}), succeeds());
  EXPECT_THAT(planning({"--ranks", "8"}), fails_with(2, {"too little memory"}));
  EXPECT_THAT(planning({"--ranks", "8", "--memory-limit", "1GiB"}), succeeds());
}

TEST_F(Memory, ALimitNeedsItsUnit) {
  for (const char* size : {"8", "GiB", "-1GiB", "8 gigs", "nanG"}) {
    EXPECT_THAT(planning({fmt::format("--memory-limit={}", size)}), fails_with(2, {"8GiB"}));
  }
  EXPECT_THAT(planning({"--memory-limit", "0.5MiB"}).err, HasSubstr("does not fit"));
  EXPECT_THAT(planning({"--memory-limit", "1.5 gb"}), succeeds());
}

}  // namespace
}  // namespace lockstep::testing
