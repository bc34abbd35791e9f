#include <nlohmann/json.hpp>

#include "cli/workspace.hpp"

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

TEST_F(Memory, ALimitNeedsItsUnit) {
  for (const char* size : {"8", "GiB", "-1GiB", "8 gigs", "nanG"}) {
    EXPECT_THAT(planning({fmt::format("--memory-limit={}", size)}), fails_with(2, {"8GiB"}));
  }
  EXPECT_THAT(planning({"--memory-limit", "0.5MiB"}).err, HasSubstr("does not fit"));
  EXPECT_THAT(planning({"--memory-limit", "1.5 gb"}), succeeds());
}

}  // namespace
}  // namespace lockstep::testing
