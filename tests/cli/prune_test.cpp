#include <filesystem>

#include "cli/workspace.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSparseRecipe = R"(
task: detect
batch: 8
lanes: 4
steps: 200
image.size: [48, 64]
augment: {hue: 0, saturation: 1, exposure: 1, jitter: 0.1}
optimizer: {kind: adam, lr: 0.02}
schedule: {kind: cosine, warmup_steps: 5}
sparsity.mode: 1
model:
  backbone: darknet
  layers:
    - convolutional filters=16 size=3 stride=2 pad=1 batch_normalize=1 activation=leaky
    - maxpool stride=2
    - convolutional filters=16 size=3 stride=2 pad=1 batch_normalize=1 activation=leaky
    - convolutional filters=24 batch_normalize=1 activation=leaky
    - convolutional filters=16 size=3 pad=1 batch_normalize=1 activation=leaky
    - shortcut from=-3
    - convolutional filters=48 size=3 pad=1 batch_normalize=1 activation=leaky
    - convolutional filters=8 activation=linear
    - yolo anchors=16,16 num=1 classes=3 iou_loss=ciou iou_normalizer=0.07
)";

class Pruning : public Workspace {
 protected:
  Pruning() : Workspace("classify") {
    dir_.write("recipe.yaml", kSparseRecipe);
    fs::remove_all(dir_ / "data");
    write_yolo(dir_ / "data", {.train = 64, .val = 16, .most_boxes = 2});
  }

  Outcome prune(const std::string& model, const std::string& ratio, const std::string& out,
                const Words& more = {}, int ranks = 0) const {
    return lockstep(Words{"prune", model, "--data", "data", "--ratio", ratio, "--out", out,
                          "--threads", "1", "--calibration-batches", "4"} +
                        more,
                    {.ranks = ranks});
  }

  double ap50(const std::string& run) const {
    return open(run + "/results.h5").read_array<double>("eval/AP50").back();
  }
  Index width(const std::string& run, int layer) const {
    return open(run + "/checkpoint.h5")
        .read(fmt::format("model/module_list.{}.Conv2d.weight", layer))
        .shape[0];
  }
};

TEST_F(Pruning, IsRefusedAndExplainedWithoutSparsityTraining) {
  ASSERT_THAT(train("dense"), succeeds());
  ASSERT_GT(ap50("dense"), 0.5);
  EXPECT_THAT(prune("dense", "0.8", "cut"),
              fails_with(2, {"Refusing", "no sparsity training", "sparsity.mode=1", "--force"}));
  EXPECT_FALSE(fs::exists(dir_ / "cut"));
  EXPECT_THAT(prune("dense", "1", "cut", {"--force"}), succeeds({"warning", "none is emptied"}));
  EXPECT_EQ(width("cut", 6), 1);
  EXPECT_THAT(prune("dense", "0", "cut"), fails_with(2, {"exists already"}));

  EXPECT_THAT(prune("dense", "0", "same"), succeeds());
  EXPECT_EQ(result<std::string>("same", "fingerprint"),
            result<std::string>("dense", "fingerprint"));
  EXPECT_EQ(ap50("same"), ap50("dense"));

  EXPECT_THAT(prune("dense", "1", "flat", {"--method", "layer", "--force"}), succeeds());
  EXPECT_EQ(width("flat", 3), 48);
}

TEST_F(Pruning, ASparseModelShrinksFineTunesAndExports) {
  ASSERT_THAT(train("sparse", set({"sparsity.strength=0.3"})), succeeds({"are below 0.01"}));
  EXPECT_GT(open("sparse/results.h5").read_array<double>("sparsity/near_zero").back(), 0.2);
  EXPECT_THAT(prune("sparse", "0.95", "cut"), fails_with(2, {"beyond", "--ratio auto"}));
  // Mode 1 penalises all that mode 0 does, so the mode is not to blame.
  EXPECT_THAT(prune("sparse", "0.95", "cut", {"--method", "normal"}), fails_with(2, {"beyond"}));
  // Training images that are mostly padding give useless statistics.
  EXPECT_THAT(prune("sparse", "0.1", "folded", set({"augment.zoom=0.1", "augment.exposure=10"})),
              succeeds({"folded running statistics stay"}));
  EXPECT_NEAR(ap50("folded"), ap50("sparse"), 0.02);

  ASSERT_THAT(prune("sparse", "auto", "cut", {"--multiple", "4"}),
              succeeds({"largest safe ratio", "parameters", "GFLOPs", "latency"}));
  EXPECT_GE(ap50("cut"), ap50("sparse") - 0.05);
  EXPECT_LT(width("cut", 6), 48);
  EXPECT_EQ(width("cut", 6) % 4, 0);
  ASSERT_THAT(prune("sparse", "auto", "cut3", {"--multiple", "4"}, 3), succeeds());
  EXPECT_EQ(result<std::string>("cut3", "fingerprint"), result<std::string>("cut", "fingerprint"));

  const auto tune = [&](const std::string& out, const Words& more, int ranks) {
    return lockstep(
        Words{"train", "cut/recipe.yaml", "--data", "data", "--out", out, "--threads", "1"} +
            set({"steps=6", "optimizer.lr=0.001", "distill.weight=1"}) + more,
        {.ranks = ranks});
  };
  ASSERT_THAT(tune("tuned", {}, 0), succeeds({"Distilling from", "distill "}));
  EXPECT_GT(ap50("tuned"), ap50("cut") - 0.1);
  ASSERT_THAT(tune("split", {"--stop-after", "2"}, 2), succeeds());
  ASSERT_THAT(tune("split", {}, 0), succeeds());
  EXPECT_TRUE(identical("tuned", "split"));
  EXPECT_EQ(open("tuned/checkpoint.h5").read("optimizer/teacher.module_list.6.Conv2d.weight"),
            open("sparse/checkpoint.h5").read("model/module_list.6.Conv2d.weight"));

  ASSERT_THAT(lockstep({"export", "tuned", "--out", "out/m.weights"}),
              succeeds({"m.names", "leaves out", "distill.weight=1"}));
  ASSERT_THAT(lockstep(evaluating("out/m.cfg", "m.h5") + set({"model.weights=out/m.weights"})),
              succeeds());
  EXPECT_EQ(open("m.h5").attribute<std::string>("/", "fingerprint"),
            result<std::string>("tuned", "fingerprint"));
  EXPECT_THAT(lockstep({"export", "sparse", "--out", "out/m.weights"}), fails_with(2, {"--force"}));

  const Words from_cfg = Words{"export", "out/m.cfg", "--data", "data", "--force"} +
                         set({"model.weights=tuned/checkpoint.h5"}) + Words{"--out"};
  EXPECT_THAT(lockstep(from_cfg + Words{"out/m.weights"}), fails_with(2, {"being exported"}));
  ASSERT_THAT(lockstep(from_cfg + Words{"n.weights"}), succeeds());
  ASSERT_THAT(lockstep(evaluating("n.cfg", "n.h5") + set({"model.weights=n.weights"})), succeeds());
  EXPECT_EQ(open("n.h5").attribute<std::string>("/", "fingerprint"),
            result<std::string>("tuned", "fingerprint"));
}

TEST_F(Pruning, LeavesTheStatisticsOfFrozenBatchNorms) {
  ASSERT_THAT(train("run", set({"steps=4", "freeze.layers=[module_list.0.]"})), succeeds());
  ASSERT_THAT(prune("run", "0.5", "cut", {"--force"}), succeeds());
  const auto variances = [&](int layer) {
    return open("cut/checkpoint.h5")
        .read(fmt::format("model/module_list.{}.BatchNorm2d.running_var", layer))
        .to_floats();
  };
  EXPECT_THAT(variances(0), ::testing::Each(1.0F));
  EXPECT_THAT(variances(2), ::testing::Each(::testing::Ne(1.0F)));
}

TEST_F(Pruning, SeeksNoRatioWithoutAScoreToKeepAndFineTunesOnARealBatch) {
  ASSERT_THAT(train("run", set({"steps=1", "batch=1", "lanes=auto"})), succeeds());
  EXPECT_THAT(prune("run", "auto", "cut"), fails_with(2, {"every ratio is within --max-drop"}));
  EXPECT_FALSE(fs::exists(dir_ / "cut"));
  ASSERT_THAT(prune("run", "0.1", "cut"), succeeds());
  EXPECT_THAT(contents_of(dir_ / "cut/recipe.yaml"), ::testing::StartsWith("batch: 64\n"));
}

TEST_F(Pruning, RefusesBadOptions) {
  EXPECT_THAT(prune("recipe.yaml", "80", "cut"), fails_with(2, {"--ratio", "0 to 1, or auto"}));
  EXPECT_THAT(prune("recipe.yaml", "0.5", "cut", {"--method", "best"}), fails_with(2, {"slim"}));
  EXPECT_THAT(prune("recipe.yaml", "0.5", "cut"), fails_with(2, {"names no weights"}));
  EXPECT_THAT(train("run", set({"distill.weight=1"})), fails_with(2, {"distill.teacher"}));
  EXPECT_THAT(lockstep({"export", "recipe.yaml", "--data", "data", "--out", "m.weights"}),
              fails_with(2, {"names no weights"}));
}

class PruningAnotherTask : public Workspace {};

TEST_F(PruningAnotherTask, IsRefused) {
  ASSERT_THAT(train("run", {"--stop-after", "1"}), succeeds());
  EXPECT_THAT(lockstep({"prune", "run", "--data", "data", "--ratio", "0.5", "--out", "cut"}),
              fails_with(2, {"Darknet", "reid"}));
  EXPECT_THAT(lockstep({"export", "run", "--out", "m.weights"}), fails_with(2, {"Darknet"}));
}

}  // namespace
}  // namespace lockstep::testing
