#include <set>

#include <nlohmann/json.hpp>

#include "lockstep/io/files.hpp"

#include "cli/workspace.hpp"

namespace lockstep::testing {
namespace {

using nlohmann::json;
using ::testing::AllOf;
using ::testing::HasSubstr;

class Profile : public Workspace {
 protected:
  json report(const Words& words) const {
    const Outcome outcome = lockstep(words + Words{"recipe.yaml", "--threads", "1", "--json"});
    EXPECT_THAT(outcome, succeeds());
    return json::parse(outcome.out);
  }

  json launches(const std::string& folder, int rank) const {
    json all = json::parse(io::read_file(dir_ / folder / "trace.json"))["traceEvents"];
    json own;
    for (json& event : all) {
      if (event["ph"] == "X" && event["pid"] == rank) own.push_back(std::move(event));
    }
    return own;
  }

  static double sum_of(const json& events, const std::string& figure) {
    double sum = 0;
    for (const json& event : events) sum += event["args"][figure].get<double>();
    return sum;
  }
};

TEST_F(Profile, TracesEveryLaunchOfEveryRankAndChangesNoBit) {
  ASSERT_THAT(train("plain"), succeeds());
  ASSERT_THAT(train("timed", {"--profile"}, 2), succeeds({"timed/profile.txt"}));
  EXPECT_TRUE(identical("plain", "timed"));
  EXPECT_THAT(io::read_file(dir_ / "timed/profile.txt"),
              AllOf(HasSubstr("of limit"), HasSubstr("  batch_norm.moments\n"),
                    HasSubstr("convolution.weight_gradient 3x3/1 ")));

  const json share = report({"plan", "--data", "data", "--ranks", "2"})["shares"][0];
  for (const int rank : {0, 1}) {
    const json events = launches("timed", rank);
    EXPECT_EQ(events.size(), share["launches"]);
    EXPECT_EQ(sum_of(events, "flops"), share["flops"]);
    EXPECT_EQ(sum_of(events, "bytes_sent"),
              share["statistics_bytes"].get<double>() + share["gradient_bytes"].get<double>());
    for (std::size_t i = 1; i < events.size(); ++i) EXPECT_GT(events[i]["ts"], events[i - 1]["ts"]);
  }
}

TEST_F(Profile, SaysWhenTheJobWasTooShort) {
  EXPECT_THAT(train("run", {"--profile", "--stop-after", "2"}), succeeds({"too few steps"}));
  EXPECT_FALSE(std::filesystem::exists(dir_ / "run/trace.json"));
}

TEST_F(Profile, BenchTimesOneRanksShareOfALargerJob) {
  const json timed = report({"bench", "--ranks", "2", "--steps", "1", "--profile", "share"});
  const json planned = report({"plan", "--ranks", "2"})["shares"][0];
  EXPECT_EQ(timed["ranks"], 2);
  EXPECT_EQ(timed["launches_per_step"], planned["launches"]);
  EXPECT_EQ(sum_of(launches("share", 0), "flops"), planned["flops"]);
  EXPECT_THAT(lockstep({"bench", "recipe.yaml", "--ranks", "4"}, {.ranks = 2}),
              fails_with(2, {"without mpirun"}));
}

TEST_F(Profile, PlanProjectsEfficiencyFromItsTraffic) {
  const json plan = report({"plan", "--ranks", "2", "--step-ms", "0.3"});
  const auto seconds = [&](const std::string& count, const std::string& bytes) {
    const json& share = plan["shares"][0];
    return share[count].get<double>() * (6.6e-6 + 5e-6) + share[bytes].get<double>() * 8 / 25e9;
  };
  const double exposed = std::max(0.0, seconds("gradient_collectives", "gradient_bytes") - 0.2e-3);
  const json& efficiency = plan["projected_efficiency"];
  EXPECT_NEAR(efficiency["Ethernet"].get<double>(),
              0.3e-3 / (0.3e-3 + seconds("statistics_collectives", "statistics_bytes") + exposed),
              1e-9);
  EXPECT_GT(efficiency["NVLink"], efficiency["InfiniBand"]);
  EXPECT_THAT(lockstep({"plan", "recipe.yaml", "--step-ms", "9"}),
              succeeds({"Projected, not measured", "100% efficient"}));
  EXPECT_THAT(lockstep({"plan", "recipe.yaml", "--step-ms", "0"}), fails_with(2, {"--step-ms"}));
}

}  // namespace
}  // namespace lockstep::testing
