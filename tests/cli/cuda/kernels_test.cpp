// What the choice of kernels may not change, and what a step costs by the simulator's count.

#include <fstream>
#include <map>

#include <nlohmann/json.hpp>

#include "cli/cuda/simulated.hpp"
#include "support/datasets.hpp"

namespace lockstep::testing {
namespace {

class SimulatedKernels : public Simulated {
 protected:
  struct Counts {
    double planned_bytes = 0;
    Index kernels = 0;
    double bytes = 0;
    Index shared_accesses = 0;
    Index main_loop_conflicts = 0;
  };

  /// Of one replayed step.
  Counts count_step(const Words& job, const Words& environment = {}) const {
    const Outcome bench = simulate(Words{"bench", "--json", "--steps", "1", "--warmup", "1"} + job,
                                   0, environment + Words{"SIMGPU_COUNTS=counts"});
    EXPECT_THAT(bench, succeeds());
    std::ifstream table(dir_ / "counts");
    // The search for kernels replays graphs too, and the step's is the last.
    std::map<int, Counts> replays;
    std::string line;
    std::getline(table, line);
    while (std::getline(table, line)) {
      std::vector<std::string> cells;
      std::istringstream row(line);
      while (std::getline(row, cells.emplace_back(), '\t')) {
      }
      Counts& step = replays[std::stoi(cells.at(0))];
      ++step.kernels;
      step.bytes += std::stod(cells.at(3)) + std::stod(cells.at(4));
      step.shared_accesses += std::stoll(cells.at(7));
      step.main_loop_conflicts += std::stoll(cells.at(9));
    }
    Counts step = replays.empty() ? Counts{} : replays.rbegin()->second;
    step.planned_bytes = nlohmann::json::parse(bench.out)["device_bytes"];
    return step;
  }

  nlohmann::json planned(const Words& job) const {
    const Outcome plan = simulate(Words{"plan", "--json"} + job, 0, {"SIMGPU_DRY=1"});
    EXPECT_THAT(plan, succeeds());
    return nlohmann::json::parse(plan.out)["shares"][0];
  }

  /// Bottleneck blocks with and without a shortcut's norm, whose channels need no padding.
  static Words thin() {
    return set({"model.weights=none", "model.width=8", "model.blocks=[2,1,1,1]", "precision=bf16"});
  }
  static Words resnet50() {
    return thin() + set({"model.backbone=resnet50", "batch=16", "sampler.per_identity=2", "steps=2",
                         "eval_every=0"});
  }
};

TEST_F(SimulatedKernels, TilesFusionAndRanksChangeNoBit) {
  const Words job = resnet50() + set({"image.size=[16,16]", "lanes=8"});
  ASSERT_THAT(simulate(training("1") + job), succeeds());
  for (const auto& [ranks, environment] :
       {std::pair(2, Words{"LOCKSTEP_FUSION=0", "LOCKSTEP_TILES=64", "LOCKSTEP_EARLY_LAUNCH=0"}),
        {3, {"LOCKSTEP_TILES=128"}},
        {8, {}}}) {
    const std::string out = std::to_string(ranks);
    ASSERT_THAT(simulate(training(out) + job, ranks, environment), succeeds());
    EXPECT_TRUE(identical("1", out));
  }
}

TEST_F(SimulatedKernels, RecomputationChangesNoBit) {
  const Words job = resnet50() + set({"image.size=[64,32]", "lanes=2"});
  ASSERT_THAT(simulate(training("roomy") + job), succeeds());
  const std::size_t peak = planned(Words{"recipe.yaml", "--data", "data"} + job)["peak_bytes"];
  ASSERT_THAT(simulate(training("tight") + job +
                       Words{"--memory-limit", fmt::format("{}B", peak * 19 / 20)}),
              succeeds({"it recomputes"}));
  EXPECT_TRUE(identical("roomy", "tight"));
}

TEST_F(SimulatedKernels, LanesInTurnChangeNoBit) {
  dir_.write("recipe.yaml",
             "{task: classify, batch: 16, lanes: 4, steps: 3, eval_every: 0, optimizer.lr: 0.1, "
             "precision: bf16, image.size: [16, 16], model: {backbone: vit_tiny, width: 16, depth: "
             "2, heads: 1, patch: 4, position_grid: [3, 3], drop_path: 0.4}}");
  std::filesystem::remove_all(dir_ / "data");
  write_class_folders(dir_ / "data");
  ASSERT_THAT(simulate(training("roomy")), succeeds());
  const std::size_t peak = planned({"recipe.yaml", "--data", "data"})["peak_bytes"];
  const std::size_t step = planned({"recipe.yaml", "--data", "data", "--memory-limit",
                                    fmt::format("{}B", peak - 1)})["peak_bytes"];
  ASSERT_THAT(simulate(training("tight") + Words{"--memory-limit", fmt::format("{}B", step - 1)}),
              succeeds({"lanes in"}));
  EXPECT_TRUE(identical("roomy", "tight"));
}

TEST_F(SimulatedKernels, ChoosingByTimeChangesNoBit) {
  const Words job =
      set({"model.width=8", "image.size=[8,8]", "batch=6", "sampler.per_identity=2", "steps=1"});
  ASSERT_THAT(simulate(tiny_training("first") + job), succeeds());
  const Outcome timed = simulate(tiny_training("timed") + job, 0, {"LOCKSTEP_TILES=timed"});
  ASSERT_THAT(timed, succeeds());
  EXPECT_GT(counted(timed, "graph launches"), 100);
  EXPECT_TRUE(identical("first", "timed"));
}

TEST_F(SimulatedKernels, ASwitchWithAnUnknownValueIsRefused) {
  for (const std::string name : {"TILES", "FUSION", "EARLY_LAUNCH", "OWN_CONVOLUTIONS"}) {
    EXPECT_THAT(simulate(tiny_training("run"), 0, {"LOCKSTEP_" + name + "=off"}),
                fails_with(2, {"LOCKSTEP_" + name + " is 'off', and must be"}));
  }
}

TEST_F(SimulatedKernels, ThePlansBytesAreThoseThatTheKernelsMove) {
  const Words job =
      Words{"reid/bot-r50"} + thin() + set({"image.size=[64,32]", "batch=8", "lanes=2"});
  const Counts step = count_step(job);
  EXPECT_NEAR(step.planned_bytes / step.bytes, 1, 0.01);
  EXPECT_GT(step.shared_accesses, 0);
  EXPECT_EQ(step.main_loop_conflicts, 0);
}

TEST_F(SimulatedKernels, AStepOfResNet50KeepsToItsBudget) {
  const Words job{"reid/bot-r50"};
  EXPECT_LE(planned(job)["device_bytes"], 13.5e9);
  const Counts step = count_step(job, {"SIMGPU_DRY=1"});
  EXPECT_EQ(step.planned_bytes, planned(job)["device_bytes"]);
  EXPECT_GT(step.kernels, 3 * 53);
  EXPECT_LE(step.kernels, 400);
}

}  // namespace
}  // namespace lockstep::testing
