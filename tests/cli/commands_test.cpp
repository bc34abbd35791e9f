// What the commands say, write and refuse.

#include <algorithm>
#include <sstream>

#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "cli/workspace.hpp"
#include "support/datasets.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::Not;

class Commands : public Workspace {};

TEST_F(Commands, HelpGivesAnExampleOfEach) {
  EXPECT_THAT(lockstep({"--version"}), succeeds({"lockstep 0.", "build "}));
  for (const cli::Command& command : cli::commands()) {
    EXPECT_THAT(lockstep({"--help"}), succeeds({command.summary, command.example}));
    EXPECT_THAT(lockstep({command.name, "--help"}),
                succeeds({"Usage: lockstep " + command.name, command.example}));
  }
}

TEST_F(Commands, TheManualListsEveryKeyAndOption) {
  const fs::path docs = fs::path(LOCKSTEP_SOURCE_DIR) / "docs";
  const Outcome keys = lockstep({"keys"});
  ASSERT_THAT(keys, succeeds({"`optimizer.lr`", "`image.size`"}));
  EXPECT_TRUE(contents_of(docs / "recipes.md").ends_with(keys.out))
      << "Replace the tables that end docs/recipes.md with the output of `lockstep keys`.";
  const std::string manual = contents_of(docs / "commands.md");
  for (const cli::Command& command : cli::commands()) {
    EXPECT_THAT(manual, HasSubstr("lockstep " + command.name));
    for (const cli::Option& option : command.options)
      EXPECT_THAT(manual, HasSubstr("--" + option.name));
  }
}

TEST_F(Commands, KeysListsASharedKeyOnceAndAllOfOneTask) {
  const std::string all = lockstep({"keys"}).out;
  for (const std::string shared : {"| `optimizer.kind` |", "| `augment.erase` |"}) {
    EXPECT_EQ(all.find(shared), all.rfind(shared)) << shared;
  }
  EXPECT_THAT(lockstep({"keys", "reid"}), succeeds({"| `augment.erase` |", "| `eval.flip` |"}));
  for (const std::string task : {"classify", "reid", "detect", "text"}) {
    const Outcome one = lockstep({"keys", task});
    EXPECT_THAT(one, succeeds({"| `seed` |", "| `optimizer.kind` |", "| `image.mean` |"})) << task;
    std::istringstream lines(one.out);
    for (std::string line; std::getline(lines, line);) {
      EXPECT_NE(all.find(line), std::string::npos) << line;
    }
  }
}

TEST_F(Commands, BadInputIsRefusedAndLeavesNothing) {
  dir_.write("typo.yaml", "task: reid\nsteps: 1\noptimiser:\n  lr: 1\n");
  dir_.write("endless.yaml", "task: reid\nbatch: 16\n");
  const Words rest = {"--data", "data", "--out", "run"};
  const std::vector<std::pair<Words, Words>> cases = {
      {{}, {"A command is missing"}},
      {{"trian"}, {"Did you mean train?"}},
      {{"train"}, {"RECIPE is missing", "Usage:"}},
      {{"train", "recipe.yaml", "--out", "run"}, {"--data DIR is missing"}},
      {{"train", "recipe.yaml", "--out", "run", "--data"}, {"--data"}},
      {{"train", "recipe.yaml", "--out", "run", "--data", "absent"}, {"absent"}},
      {Words{"train", "absent.yaml"} + rest, {"absent.yaml"}},
      {Words{"train", "typo.yaml"} + rest, {"typo.yaml:4", "Did you mean optimizer.lr?"}},
      {Words{"train", "endless.yaml"} + rest, {"`steps` or `epochs`"}},
      {Words{"train", "recipe.yaml", "--device", "tpu"} + rest, {"auto, cpu or cuda"}},
      {Words{"train", "recipe.yaml", "--threads", "0"} + rest, {"--threads is '0'"}},
      {training("recipe.yaml"), {"cannot serve as a folder"}},
      {training("."), {"recipe.yaml exists", "would overwrite it"}},
      {training("run") + Words{"extra"}, {"'extra' is one argument too many"}},
      {training("run") + Words{"--stop-afer", "1"}, {"Did you mean --stop-after?"}},
      {training("run") + Words{"--seed=1"}, {"--set seed=VALUE"}},
      {training("run") + Words{"--batch-size", "8"}, {"--set batch=VALUE"}},
      {training("run") + Words{"--imgsz", "640"}, {"--set image.size=VALUE"}},
      {training("run") + Words{"--stop-after", "soon"}, {"--stop-after is 'soon'"}},
      {training("run") + Words{"--out", "other"}, {"--out is given twice"}},
      {training("run") + Words{"--restart", "--accept-changes"}, {"Choose one"}},
      {training("run") + set({"task=detekt"}), {"task is 'detekt'", "reid"}},
      {training("run") + set({"task=classify"}), {"laid out for reid"}},
      {training("run") + set({"lanes=5"}), {"lanes=4"}},
      {training("run") + set({"batch=\x1b[2J{}"}), {"'\\x1b[2J{}'"}},
      {training("run") + set({"model.weights=absent.safetensors"}), {"absent.safetensors"}},
      {training("run") + set({"model.weights=nobody/nothing"}),
       {"nobody/nothing", "HF_HUB_OFFLINE"}},
      {evaluating("recipe.yaml", "run"), {"names no weights"}},
      {evaluating("data", "run"), {"holds no checkpoint.h5"}},
      {evaluating("data", "recipe.yaml"), {"exists", "Choose another --out"}},
      {{"diff", "data", "data"}, {"holds no checkpoint.h5"}},
      {{"pack", "data", "--out", "run", "--format", "coco2"}, {"coco2"}},
      {{"keys", "detekt"}, {"detekt"}},
  };
  for (const auto& [arguments, parts] : cases) {
    EXPECT_THAT(lockstep(arguments), fails_with(2, parts)) << ::testing::PrintToString(arguments);
    ASSERT_FALSE(fs::exists(dir_ / "run")) << ::testing::PrintToString(arguments);
  }
}

TEST_F(Commands, ManyRanksGiveOneMessage) {
  EXPECT_THAT(lockstep({"train"}, {.ranks = 3}), fails_with(2, {"RECIPE is missing"}));
  EXPECT_THAT(train("run", set({"lanes=2"}), 3), fails_with(2, {"3 ranks", "2 lanes", "lanes=4"}));
}

TEST_F(Commands, CudaNeverFallsBackAndAutoSaysWhy) {
  const Words bench = {"bench", "recipe.yaml", "--steps", "1", "--warmup", "0"};
  EXPECT_THAT(lockstep(bench + Words{"--device", "cuda"}),
              fails_with(2, {"--device cuda cannot be used: "}));
  EXPECT_THAT(lockstep(bench), succeeds({"Chose the CPU: ", "ms_per_step"}));
}

TEST_F(Commands, TrainWritesTheFilesOfTheContract) {
  ASSERT_THAT(train("run", set({"epochs=2"})),
              succeeds({"up to 8 ranks", "step 6/6  epoch 2  loss ", "images/s  wait "}));
  const io::Hdf5Reader results = open("run/results.h5");
  EXPECT_THAT(results.attribute_names("/"),
              IsSupersetOf({"format_version", "status", "step", "exact", "heartbeat", "job_id",
                            "failure", "fingerprint"}));
  EXPECT_THAT(results.attribute_names("provenance"),
              IsSupersetOf({"build", "commit", "command", "dataset_hash", "device", "hosts", "HDF5",
                            "libjpeg", "MPI", "oneDNN"}));
  EXPECT_THAT(results.datasets("train"), IsSupersetOf({"loss", "lr", "step"}));
  EXPECT_THAT(results.datasets("eval"), IsSupersetOf({"mAP", "mINP", "rank1", "step"}));
  EXPECT_THAT(results.read_array<Index>("train/step"), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(results.read_array<Index>("eval/step"), ElementsAre(5, 6));
  EXPECT_EQ(results.read_array<double>("train/lr").front(), 0.0015);
  EXPECT_EQ(result<std::string>("run", "status"), "done");
  EXPECT_EQ(open("run/checkpoint.h5").read_strings("class_names").size(), 8);
  EXPECT_THAT(contents_of(dir_ / "run/log.txt"),
              HasSubstr(result<std::string>("run", "fingerprint")));

  ASSERT_THAT(lockstep({"train", "run/recipe.yaml", "--data", "data", "--out", "again"}),
              succeeds());
  EXPECT_TRUE(identical("run", "again"));
}

TEST_F(Commands, AFinishedRunIsLeftAlone) {
  ASSERT_THAT(train("run"), succeeds());
  const auto before = snapshot("run");
  EXPECT_THAT(train("run", {}, 2), succeeds({"already done"}));
  EXPECT_THAT(train("run", {"--stop-after", "3"}), succeeds({"already done"}));
  EXPECT_THAT(lockstep(evaluating("run", "run/results.h5")), fails_with(2, {"exists"}));
  EXPECT_EQ(snapshot("run"), before);
}

TEST_F(Commands, ChangesAreRefusedUnlessAccepted) {
  ASSERT_THAT(train("run", {"--stop-after", "4"}), succeeds());
  const auto before = snapshot("run");
  EXPECT_THAT(train("run", set({"optimizer.lr=0.1"})),
              fails_with(2, {"optimizer.lr: 0.003 -> 0.1", "--accept-changes", "--restart"}));
  EXPECT_THAT(train("run", set({"model.backbone=resnet18"}) + Words{"--accept-changes"}),
              fails_with(2, {"model/"}));
  write_image(dir_ / "data/bounding_box_train/0001_c1s1_000099_00.jpg", {}, 1, 99);
  EXPECT_THAT(train("run"), fails_with(2, {"dataset: "}));
  EXPECT_EQ(snapshot("run"), before);

  EXPECT_THAT(train("run", {"--accept-changes"}), succeeds({"Resuming after step 4", "not exact"}));
  EXPECT_FALSE(result<bool>("run", "exact"));
  EXPECT_THAT(train("run", set({"image.size=[24, 8]"}) + Words{"--accept-changes"}),
              succeeds({"Evaluating step 10"}));
}

TEST_F(Commands, AFinishedRunCanBeExtended) {
  const Words constant = set({"schedule.kind=constant"});
  ASSERT_THAT(train("whole", constant), succeeds());
  ASSERT_THAT(train("run", constant + set({"steps=5"})), succeeds());
  ASSERT_THAT(train("run", constant + Words{"--accept-changes"}), succeeds({"steps: 5 -> 10"}));
  EXPECT_TRUE(identical("whole", "run"));
  EXPECT_TRUE(result<bool>("run", "exact"));
}

TEST_F(Commands, RestartKeepsTheEarlierRun) {
  ASSERT_THAT(train("run"), succeeds());
  const auto before = snapshot("run");
  ASSERT_THAT(train("run", set({"seed=1"}) + Words{"--restart"}), succeeds({"run/earlier-1"}));
  EXPECT_EQ(snapshot("run/earlier-1"), before);
  EXPECT_THAT(lockstep({"diff", "run", "run/earlier-1"}),
              ends_with(1, {"/train/loss first differs at step 1:", "/model/", "mAP",
                            result<std::string>("run", "fingerprint")}));
}

TEST_F(Commands, WeightsAreFoundBesideTheRecipeOrByTheCommandLine) {
  ASSERT_THAT(train("models/first", set({"steps=2"})), succeeds());
  const std::string recipe =
      "task: reid\nbatch: 16\nsteps: 2\nimage.size: [16, 8]\nmodel.backbone: resnet8\n";
  dir_.write("models/tune.yaml", recipe + "model.weights: first/best.h5\n");
  const Words tune = {"train", "models/tune.yaml", "--data", "data", "--out"};
  ASSERT_THAT(lockstep(tune + Words{"beside"}), succeeds({"Weights from"}));
  ASSERT_THAT(
      lockstep(tune + Words{"set"} + set({"model.weights=models/first/best.h5"}), {.ranks = 2}),
      succeeds());
  ASSERT_THAT(lockstep(tune + Words{"none"} + set({"model.weights=none"})), succeeds());
  EXPECT_TRUE(identical("beside", "set"));
  EXPECT_FALSE(identical("beside", "none"));
}

TEST_F(Commands, ShardsTrainAsTheRawDatasetDoes) {
  ASSERT_THAT(train("raw"), succeeds({"Packed"}));
  fs::rename(dir_ / "data", dir_ / "source");
  dir_.write("source/query/0009_c1s1_000077_00.jpg", "no image");
  EXPECT_THAT(lockstep({"pack", "source", "--out", "data"}), fails_with(2, {"000077"}));
  ASSERT_THAT(lockstep({"pack", "source", "--out", "data", "--skip-bad"}, {.ranks = 2}),
              succeeds({"skipped", "000077", "train 48"}));
  ASSERT_THAT(train("packed"), succeeds());
  EXPECT_TRUE(identical("raw", "packed"));
}

TEST_F(Commands, BenchPrintsJsonAloneAndNeedsNoWeights) {
  const Words bench = Words{"bench", "recipe.yaml", "--json", "--steps", "3", "--threads", "1"} +
                      set({"model.weights=nobody/nothing"});
  for (const Words& data : {Words{}, Words{"--data", "data"}}) {
    const Outcome outcome = lockstep(bench + data, {.ranks = 2});
    ASSERT_THAT(outcome, succeeds());
    const auto json = nlohmann::json::parse(outcome.out);
    EXPECT_GT(json.at("ms_per_step").get<double>(), 0);
    EXPECT_EQ(json.at("steps").get<int>(), 3);
    EXPECT_EQ(json.at("ranks").get<int>(), 2);
  }
}

TEST_F(Commands, OnlyATerminalGetsABar) {
  for (const int ranks : {0, 2}) {
    const Words arguments = training("run") + Words{"--restart"};
    EXPECT_THAT(lockstep(arguments, {.ranks = ranks, .terminal = true}).out,
                ContainsRegex(R"(\[#+\.+\] step 1/10)"));
    EXPECT_EQ(contents_of(dir_ / "run/log.txt").find_first_of("\x1b\r"), std::string::npos);
    const Outcome piped = lockstep(arguments, {.ranks = ranks});
    EXPECT_THAT(piped, succeeds({"step 10/10"}));
    EXPECT_THAT(piped.out, Not(ContainsRegex("[\x1b\r#]")));
  }
}

class Classifier : public Workspace {
 protected:
  Classifier() : Workspace("classify") {}
};

TEST_F(Classifier, KeepsItsFirstBestEvaluationAcrossAResume) {
  const Words options = set({"steps=30", "eval_every=2"});
  ASSERT_THAT(train("run", options + Words{"--stop-after", "29"}), succeeds());
  ASSERT_THAT(train("run", options), succeeds());
  const std::vector<double> top1 = open("run/results.h5").read_array<double>("eval/top1");
  const Index best = 2 * (std::ranges::max_element(top1) - top1.begin() + 1);
  ASSERT_LT(best, 30) << "a model that peaks at the end cannot tell the best from the latest";
  EXPECT_EQ(open("run/best.h5").attribute<Index>("/", "step"), best);
}

}  // namespace
}  // namespace lockstep::testing
