#include <nlohmann/json.hpp>

#include "cli/workspace.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

/// Its positions are resized, so their gradient is a sum over lanes that is made after the turns.
constexpr const char* kThinVit =
    "{backbone: dinov2_small, width: 16, depth: 3, heads: 2, patch: 4, registers: 2, "
    "position_grid: [3, 3], drop_path: 0.4}";

class Turns : public Workspace {
 protected:
  Turns() : Workspace("classify") { use(kThinVit); }

  void use(const std::string& model) const {
    dir_.write("recipe.yaml", fmt::format("{{task: classify, batch: 24, steps: 2, "
                                          "image.size: [32, 32], optimizer.lr: 0.1, model: {}}}",
                                          model));
  }

  static Words limit(std::size_t bytes) { return {"--memory-limit", fmt::format("{}B", bytes)}; }

  Outcome planning(const Words& more) const {
    return lockstep(Words{"plan", "recipe.yaml", "--data", "data", "--threads", "1"} + more);
  }

  nlohmann::json share(const Words& more, int index = 0) const {
    return nlohmann::json::parse(planning(more + Words{"--json"}).out).at("shares").at(index);
  }

  /// The limit at which `more` must give up some memory.
  Words just_under(const Words& more) const {
    return limit(share(more)["peak_bytes"].get<std::size_t>() - 1);
  }
};

TEST_F(Turns, ComeBeforeRecomputationAndChangeNoBit) {
  ASSERT_THAT(train("free"), succeeds());
  const auto whole = share({});
  // What a step takes however few its samples are, such as the kernels' workspace.
  const double half = share(set({"batch=12", "lanes=4"}))["activation_bytes"];
  const double least = 2 * half - whole["activation_bytes"].get<double>();
  // The batch's pixels stay whole, and the sums that wait are less than the weights and their
  // state.
  const double kept = 24 * 32 * 32 * 3 + whole["state_bytes"].get<double>();
  Words tight;
  for (const int turns : {2, 4, 8}) {
    tight = just_under(tight);
    const auto planned = share(tight);
    EXPECT_EQ(planned["turns"], turns);
    EXPECT_EQ(planned["recomputes"], false);
    EXPECT_EQ(planned["flops"], whole["flops"]);
    const double bytes = planned["activation_bytes"];
    EXPECT_LT(bytes, least + kept + (whole["activation_bytes"].get<double>() - least) / turns);
  }
  ASSERT_THAT(train("turns", tight), succeeds({"lanes in 8 turns"}));
  EXPECT_TRUE(identical("free", "turns"));
  ASSERT_THAT(train("both", just_under(tight)), succeeds({"lanes in 8 turns", "it recomputes"}));
  EXPECT_TRUE(identical("free", "both"));
}

TEST_F(Turns, AreEachRanksOwnChoice) {
  const std::string convnext =
      "{backbone: convnext_atto, width: 8, blocks: [4, 1, 1, 1], drop_path: 0.4}";
  for (const std::string& model : {std::string(kThinVit), convnext}) {
    use(model);
    const Words anew{"--restart"};
    ASSERT_THAT(train("one", anew), succeeds());
    // The last rank has two lanes of the eight, and room for both.
    const Words three{"--ranks", "3"};
    const Words tight = limit(share(three, 1)["peak_bytes"]);
    EXPECT_EQ(share(three + tight, 1)["turns"], 1);
    ASSERT_THAT(train("three", anew + tight, 3), succeeds({"lanes in"}));
    EXPECT_TRUE(identical("one", "three"));
  }
}

TEST_F(Turns, FollowAnUnevenTreeAndTheLossScale) {
  const Words job = set({"lanes=12", "precision=fp16"});
  ASSERT_THAT(train("free", job), succeeds());
  const Words tight = just_under(job + just_under(job + just_under(job)));
  ASSERT_THAT(train("tight", job + tight), succeeds({"lanes in 10 turns"}));
  EXPECT_TRUE(identical("free", "tight"));
}

TEST_F(Turns, AreNotTakenAcrossABatchNormOrATriplet) {
  const Words triplet = set({"task=reid", "model.neck=false", "sampler.per_identity=2"});
  const Words plan{"plan", "recipe.yaml", "--threads", "1", "--json"};
  const auto expect_none = [&](const Words& job) {
    const auto peak = nlohmann::json::parse(lockstep(plan + job).out)["shares"][0]["peak_bytes"];
    EXPECT_THAT(lockstep(plan + job + limit(peak.get<std::size_t>() - 1)),
                succeeds({R"("turns":1,)", R"("recomputes":true)"}));
  };
  expect_none(triplet);
  use("{backbone: resnet8}");
  expect_none({});
}

TEST_F(Turns, TheLanesThatAreSuggestedFit) {
  const Words tight = just_under(just_under(just_under({})));
  const std::string message = planning(tight + set({"lanes=1"})).err;
  ASSERT_THAT(message, HasSubstr("--set lanes="));
  const std::size_t at = message.find("lanes=");
  EXPECT_THAT(planning(tight + set({message.substr(at, message.find(',', at) - at)})), succeeds());
}

}  // namespace
}  // namespace lockstep::testing
