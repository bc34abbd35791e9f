// Commands that name only a run, early stopping, and what a checkpoint holds.

#include <sstream>

#include <nlohmann/json.hpp>

#include "lockstep/store/checkpoint.hpp"

#include "cli/workspace.hpp"
#include "support/datasets.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class RunAlone : public Workspace {
 protected:
  explicit RunAlone(const std::string& task = "classify") : Workspace(task) {}

  Outcome alone(const Words& arguments, int ranks = 0) const {
    return lockstep(arguments + Words{"--threads", "1"}, {.ranks = ranks});
  }
};

TEST_F(RunAlone, ResumesEvaluatesAndExportsFromAnyFolder) {
  const Words changed = set({"optimizer.lr=0.002"});
  ASSERT_THAT(train("whole", changed), succeeds());
  ASSERT_THAT(train("run", changed + Words{"--stop-after", "3"}), succeeds());
  fs::create_directory(dir_ / "elsewhere");
  const Words resume{"train", "../run", "--threads", "1"};
  ASSERT_THAT(Process(dir_ / "elsewhere", resume, {.ranks = 2}).wait(),
              succeeds({"Resuming after step 3"}));
  EXPECT_TRUE(identical("whole", "run"));
  EXPECT_TRUE(result<bool>("run", "exact"));

  ASSERT_THAT(alone({"eval", "run"}, 2), succeeds({"Wrote run/eval.h5"}));
  ASSERT_THAT(alone({"eval", "run/checkpoint.h5"}), succeeds({"Wrote run/checkpoint.eval.h5"}));
  EXPECT_EQ(open("run/checkpoint.eval.h5").read_array<double>("eval/top1").at(0),
            open("run/results.h5").read_array<double>("eval/top1").back());
  ASSERT_THAT(alone({"export", "run"}), succeeds({"Wrote run/model.onnx"}));
  ASSERT_THAT(alone({"export", "run/best.h5"}), succeeds({"Wrote run/best.onnx"}));
  EXPECT_TRUE(contents_of(dir_ / "run/model.onnx") == contents_of(dir_ / "run/best.onnx"));
  EXPECT_THAT(alone({"export", "recipe.yaml"}), fails_with(2, {"--out FILE is missing"}));

  EXPECT_THAT(alone({"train", "run", "--out", "other"}), fails_with(2, {"leave out --out"}));
  EXPECT_THAT(alone({"train", "run", "steps=12"}), fails_with(2, {"steps: 10 -> 12"}));
  ASSERT_THAT(alone({"train", "run", "--restart"}), succeeds());
  EXPECT_TRUE(identical("whole", "run"));
  EXPECT_FALSE(fs::exists(dir_ / "run/model.onnx") || fs::exists(dir_ / "run/eval.h5"));
}

TEST_F(RunAlone, FindsDataThatMovedWithItAndScoresOnlyWhatItHeldOut) {
  write_class_folders(dir_ / "split");
  fs::create_directory(dir_ / "project");
  fs::rename(dir_ / "split/train", dir_ / "project/data");
  for (int i = 0; i < 60; ++i) {
    const fs::path first = *fs::directory_iterator(dir_ / "project/data");
    write_image(first / fmt::format("more{}.png", i), {}, 0, 1000 + i);
  }
  dir_.write(fs::directory_iterator(dir_ / "project/data")->path() / "broken.png", "no image");
  ASSERT_THAT(alone({"train", "recipe.yaml", "--data", "project/data/", "--out", "project/run",
                     "--skip-bad", "--cache-dir", "packs", "--stop-after", "6"}),
              succeeds());
  fs::rename(dir_ / "project", dir_ / "moved");
  fs::remove(dir_ / "moved/run/recipe.yaml");
  ASSERT_THAT(alone({"train", "moved/run"}), succeeds({"moved/data", "Resuming after step 6"}));
  const std::string held_out =
      fmt::format("on val ({} images)", result<Index>("moved/run", "eval_images"));
  EXPECT_THAT(alone({"eval", "moved/run"}), succeeds({held_out}));

  fs::remove_all(dir_ / "moved/data");
  EXPECT_THAT(alone({"eval", "moved/run"}), succeeds({"packs/", held_out}));
  fs::remove_all(dir_ / "packs");
  EXPECT_THAT(alone({"eval", "moved/run"}), fails_with(2, {"--data DIR", "moved/data no longer"}));
}

TEST_F(RunAlone, PatienceEndsAtOneStepOnAnyRanksAndAcrossResumes) {
  constexpr Index kPatience = 3;
  const Words often = set({"steps=30", "eval_every=2"});
  ASSERT_THAT(train("endless", often), succeeds());
  const std::vector<double> top1 = open("endless/results.h5").read_array<double>("eval/top1");
  Index best = 0;
  Index last = 0;
  while (last - best < kPatience) {
    if (top1.at(++last) > top1[best]) best = last;
  }
  const Index end = 2 * (last + 1);
  ASSERT_LT(end, 28);

  const Words patient = often + set({fmt::format("patience={}", kPatience)});
  ASSERT_THAT(train("one", patient), succeeds({"ends early", fmt::format("Done after {} ", end)}));
  EXPECT_EQ(open("one/best.h5").attribute<Index>("/", "step"), 2 * (best + 1));
  ASSERT_THAT(train("three", patient, 3), succeeds());
  EXPECT_TRUE(identical("one", "three"));

  // While the count is under way, and just before the evaluation that ends it.
  ASSERT_THAT(train("run", patient + Words{"--stop-after", std::to_string(end - 3)}, 2),
              succeeds());
  ASSERT_THAT(alone({"train", "run", "--stop-after", std::to_string(end)}), succeeds());
  ASSERT_THAT(alone({"train", "run"}, 2), succeeds({"ends early"}));
  EXPECT_TRUE(contents_of(dir_ / "one/checkpoint.h5") == contents_of(dir_ / "run/checkpoint.h5"));
  EXPECT_THAT(alone({"train", "run"}), succeeds({"already done"}));

  ASSERT_THAT(alone({"train", "run", "patience=null", "--accept-changes"}), succeeds());
  EXPECT_TRUE(identical("endless", "run"));
  EXPECT_TRUE(result<bool>("run", "exact"));
  EXPECT_THAT(train("idle", set({"patience=3", "eval_every=0"})),
              fails_with(2, {"patience has no effect unless eval_every"}));
}

TEST_F(RunAlone, StatusSetsRunsSideBySideAndKeepsTheirNamesText) {
  const std::string odd = "b\n\x1b[2J{}";
  ASSERT_THAT(train("a"), succeeds());
  ASSERT_THAT(train(odd, set({"optimizer.lr=0.01", "ema.decay=0.5"}) + Words{"--stop-after", "2"}),
              succeeds());
  fs::copy(dir_ / "a", dir_ / "細胞");
  const Outcome outcome = lockstep({"status", "a", odd, "細胞", "data"});
  EXPECT_THAT(outcome, fails_with(2, {"data holds no results.h5"}));
  Words rows;
  std::istringstream lines(outcome.out);
  for (std::string line; std::getline(lines, line);) rows.push_back(line);
  const std::string score =
      fmt::format("{:.4f}", open("a/best.h5").attribute<double>("/", "best_score"));
  ASSERT_THAT(
      rows,
      ElementsAre(ContainsRegex("^run +status +step +loss +best +at +on +ema.decay +optimizer.lr$"),
                  ContainsRegex("^a +done +10/10 .* " + score + " .* val .* - +0.003$"),
                  StartsWith(R"(b\x0a\x1b[2J{}  stopped  2/10)"), StartsWith("細胞 "),
                  ContainsRegex("^data +no run")));
  // Each of those two letters has three bytes, and is two columns wide.
  EXPECT_EQ(rows[3].find("done") - 2, rows[1].find("done"));

  const auto json = nlohmann::json::parse(lockstep({"status", "a", odd, "--json"}).out);
  EXPECT_EQ(json.at(1).at("run"), odd);
  EXPECT_EQ(json.at(0).at("settings").dump(), R"({"optimizer.lr":"0.003"})");
}

TEST_F(RunAlone, StatusFollowsUntilNoJobIsLive) {
  ASSERT_THAT(train("run", {"--stop-after", "2"}), succeeds());
  const FolderWatch watch(dir_ / "run");
  Process job(dir_.path(), {"train", "run", "--threads", "1", "steps=1000000", "--accept-changes"});
  ASSERT_TRUE(watch.wait_for(job, "best.h5"));
  // It stops the job once the first table is out.
  const std::string script = fmt::format(
      R"("$0" status run --follow | {{ read -r; read -r; echo "$REPLY"; kill -USR1 {}; cat; }})",
      job.pid());
  const Outcome followed = lockstep({"-c", script, LOCKSTEP_PROGRAM}, {.program = "/bin/bash"});
  EXPECT_EQ(job.wait().code, 75);
  EXPECT_THAT(followed.out,
              ContainsRegex(fmt::format("run +running .*run +stopped +{}/", saved_step("run"))));
}

TEST_F(RunAlone, AllBadKeysAreReportedAndNamedForWhatTheyAre) {
  dir_.write("bad.yaml",
             "task: detect\nbatch: many\noptimiser.lr: 1\nmodel.backbone: resnet18\n"
             "augment.mosaic: 0.5\naugment.erase: 0.5\nmodel.registers: 4\n");
  const Outcome outcome = alone({"plan", "bad.yaml", "--set", "seed=-1", "--set", "loss.gamma=2"});
  EXPECT_THAT(outcome,
              fails_with(2, {"bad.yaml:2: batch", "bad.yaml:3: unknown key", "--set: seed",
                             "bad.yaml:5: augment.mosaic is a key of the family darknet",
                             "bad.yaml:6: augment.erase is a key of the task classify and of reid",
                             "bad.yaml:7: the backbone resnet18 has no", "'loss.gamma'"}));
  EXPECT_THAT(outcome.err, Not(HasSubstr("schedule.gamma")));
}

TEST_F(RunAlone, AFileOfTheWrongKindIsNamed) {
  ASSERT_THAT(train("run", set({"steps=1"})), succeeds());
  ASSERT_THAT(alone({"export", "run", "--out", "m.onnx"}), succeeds());
  dir_.write("data.yaml", "path: .\ntrain: images\nval: images\nnames: [a]\n");
  dir_.write("coco.json", R"({"images": [], "annotations": []})");
  write_image(dir_ / "a.png", {}, 0, 0);
  const auto with_recipe = [](const char* recipe) {
    return Words{"train", recipe, "--data", "data", "--out", "next"};
  };
  const std::vector<std::pair<Words, std::string>> cases = {
      {with_recipe("run/best.h5"), "is a checkpoint, where a recipe"},
      {with_recipe("data.yaml"), "is a YOLO dataset's description"},
      {with_recipe("coco.json"), "is a file of annotations"},
      {with_recipe("data"), "is a folder without a run"},
      {{"predict", "m.onnx", "a.png", "--out", "next"}, "is an ONNX model"},
      {{"predict", "a.png", "run", "--out", "next"}, "is an image"},
      {training("next") + set({"model.weights=m.onnx"}), "is an ONNX model"},
      {training("next") + set({"model.weights=recipe.yaml"}), "is a recipe"},
      {{"train", "recipe.yaml", "--data", "run", "--out", "next"}, "is a run, where a dataset"},
      {{"diff", "m.onnx", "run"}, "is an ONNX model"}};
  for (const auto& [arguments, words] : cases) {
    EXPECT_THAT(lockstep(arguments), fails_with(2, {words})) << ::testing::PrintToString(arguments);
  }
}

/// A detector on the first three of a ResNet's four stages, whose recipe names the fourth.
class ShortDetector : public RunAlone {
 protected:
  ShortDetector() : RunAlone("detect") {
    dir_.write("recipe.yaml", R"(
{task: detect, batch: 4, lanes: 2, steps: 4, image.size: [32, 32], augment.sizes: [],
 model: {backbone: resnet18, width: 0.0625, strides: [16, 8], neck.width: 0.03,
         anchors: [4, 4, 8, 8, 12, 12, 16, 16, 20, 20, 24, 24]},
 optimizer: {kind: adam, lr: 1e-3, decays: [backbone.layer4.=0]}, ema.decay: 0.5,
 precise_bn.batches: 1})");
    fs::remove_all(dir_ / "data");
    write_coco(dir_ / "data", {.train = 8, .val = 3});
  }

  /// As earlier releases stored it. Returns the fingerprint.
  std::string add_layer(const std::string& file, const std::string& name) const {
    store::Checkpoint checkpoint = store::Checkpoint::read(dir_ / file);
    for (const std::string group : {"model/", "optimizer/trained/", "optimizer/exp_avg/"}) {
      checkpoint.state[group + name] = Tensor::zeros(DType::f32, {32, 16, 3, 3});
    }
    // Each parameter has a count of updates, and the fourth stage's follow the 45 below it.
    Tensor& updates = checkpoint.state.at("optimizer/updates");
    std::vector<float> counts = updates.to_floats();
    counts.insert(counts.begin() + 45, 0);
    updates = Tensor::from_floats({std::ssize(counts)}, counts);
    checkpoint.history.fingerprint = store::fingerprint(checkpoint.state);
    checkpoint.encode().save(dir_ / file);
    return checkpoint.history.fingerprint;
  }
};

TEST_F(ShortDetector, SavesNoUnusedLayerAndTakesCheckpointsThatHaveOne) {
  ASSERT_THAT(train("whole"), succeeds());
  const Words saved = open("whole/checkpoint.h5").datasets();
  EXPECT_THAT(saved, Contains("model/backbone.layer3.1.conv2.weight"));
  EXPECT_THAT(saved, Not(Contains(HasSubstr("layer4"))));

  ASSERT_THAT(train("run", {"--stop-after", "2"}), succeeds());
  const std::string fingerprint = add_layer("run/checkpoint.h5", "backbone.layer4.0.conv1.weight");
  EXPECT_THAT(alone({"eval", "run"}), succeeds({fingerprint}));
  ASSERT_THAT(alone({"export", "run", "--out", "m.safetensors"}), succeeds());
  EXPECT_THAT(lockstep(evaluating("recipe.yaml", "e.h5") + set({"model.weights=m.safetensors"})),
              succeeds({fingerprint}));
  ASSERT_THAT(alone({"train", "run"}, 2), succeeds({"Resuming after step 2"}));
  EXPECT_TRUE(identical("whole", "run"));

  // A ResNet-34 has this, and no ResNet-18 does.
  add_layer("run/best.h5", "backbone.layer4.2.conv1.weight");
  EXPECT_THAT(alone({"eval", "run"}), fails_with(2, {"layer4.2"}));
}

}  // namespace
}  // namespace lockstep::testing
