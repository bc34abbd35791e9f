#include "lockstep/tasks/darknet.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "lockstep/run/recipe.hpp"

#include "cli/workspace.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

constexpr const char* kCfg = R"([net]
batch=4
subdivisions=2
width=32
height=32
hue=.1
saturation=1.5
exposure=1.5
mosaic=1
learning_rate=0.004
burn_in=2
max_batches=14
policy=steps
steps=8,12
scales=.5,.1
[convolutional]
filters=8
size=3
stride=2
pad=1
batch_normalize=1
activation=mish
[maxpool]
stride=2
[convolutional]
filters=8
groups=8
size=3
pad=1
batch_normalize=1
activation=leaky
[dropout]
probability=.1
[shortcut]
from=-3
[convolutional]
filters=16
size=3
stride=2
pad=1
batch_normalize=1
activation=leaky
[convolutional]
filters=255
activation=linear
[yolo]
anchors=8,8, 14,10, 10,16
classes=80
num=3
iou_loss=ciou
iou_normalizer=0.07
iou_thresh=0.3
random=1
)";

class Darknet : public Workspace {
 protected:
  Darknet() : Workspace("classify") {
    dir_.write("my.cfg", kCfg);
    write_yolo(dir_ / "shapes", {.train = 12, .val = 3, .background_every = 3});
  }

  Outcome train_cfg(const std::string& out, const Words& more = {}, int ranks = 0) const {
    return lockstep(
        Words{"train", "my.cfg", "--data", "shapes", "--out", out, "--threads", "1"} + more,
        {.ranks = ranks});
  }

  std::vector<float> column(const std::string& run, const std::string& path) const {
    return open(run + "/results.h5").read(path).to_floats();
  }

  nlohmann::json plan_of_yolov4(const Words& more) const {
    const std::string recipe = LOCKSTEP_SOURCE_DIR "/inputs/detect/yolov4.yaml";
    const Outcome outcome =
        lockstep(Words{"plan", recipe, "--json", "--device", "cpu", "--threads", "1"} + more);
    EXPECT_THAT(outcome, succeeds());
    return nlohmann::json::parse(outcome.out);
  }
};

TEST_F(Darknet, HasTheSameBitsOnAnyRanksAndAcrossAResume) {
  // So few images have a box that ranks and whole batches go without.
  std::filesystem::remove_all(dir_ / "shapes/labels/train");
  write_bytes(dir_ / "shapes/labels/train/0001.txt", "0 0.5 0.5 0.4 0.4\n2 0.5 0.5 0.3 0.4\n");
  const Words changes = set({"augment.multiscale_every=2", "ema.decay=0.9", "eval_every=7",
                             "sparsity.strength=0.01", "sparsity.mode=1"});
  ASSERT_THAT(train_cfg("one", changes), succeeds({"4 input sizes, from 24x24 to 48x48"}));
  // The objectness of one box alone costs over 1, and an empty batch far less.
  const std::vector<float> losses = column("one", "/train/loss");
  EXPECT_LT(std::ranges::min(losses), 0.5);
  EXPECT_GT(std::ranges::max(losses), 1);

  for (const int ranks : {2, 3, 4}) {
    const std::string run = fmt::format("on{}", ranks);
    ASSERT_THAT(train_cfg(run, changes, ranks), succeeds());
    EXPECT_TRUE(identical("one", run));
  }
  ASSERT_THAT(train_cfg("resumed", changes + Words{"--stop-after", "5"}, 2), succeeds());
  ASSERT_THAT(train_cfg("resumed", changes, 3), succeeds());
  EXPECT_TRUE(identical("one", "resumed"));
}

TEST_F(Darknet, ACfgIsARecipeAndTheRunNeedsItNoMore) {
  ASSERT_THAT(train_cfg("run", set({"learning_rate=0.016", "random=0", "augment.mosaic=1"})),
              succeeds({"subdivisions has no effect"}));
  const std::vector<float> rates = column("run", "/train/lr");
  ASSERT_EQ(rates.size(), 14);
  EXPECT_FLOAT_EQ(rates[0], 0.001F);
  EXPECT_FLOAT_EQ(rates[5], 0.016F);
  EXPECT_FLOAT_EQ(rates[9], 0.008F);
  EXPECT_FLOAT_EQ(rates[13], 0.0008F);
  EXPECT_EQ(open("run/checkpoint.h5").read("/model/module_list.6.Conv2d.bias").shape, Shape{24});

  dir_.write("ours.yaml",
             "task: detect\nbatch: 4\nsteps: 1\nmodel: {cfg: my.cfg, weights: run/best.h5}");
  write_yolo(dir_ / "two", {.classes = 2});
  EXPECT_THAT(lockstep(Words{"train", "ours.yaml", "--data", "two", "--out", "tuned"} +
                       set({"image.size=[32,32]"})),
              succeeds({"Only the layers of", "made for 3 classes, and is reset for 2"}));

  std::filesystem::remove(dir_ / "my.cfg");
  EXPECT_THAT(lockstep({"eval", "run", "--data", "shapes", "--out", "eval.h5"}),
              succeeds({"AP50"}));
}

TEST_F(Darknet, AWrittenCfgTrainsAsTheOneThatWasRead) {
  ASSERT_THAT(train_cfg("first", set({"letter_box=1", "resize=1.3", "max=2", "nms_kind=diounms"})),
              succeeds());
  const config::Recipe recipe =
      run::parse_recipe(contents_of(dir_ / "first/recipe.yaml"), "recipe.yaml", {});
  dir_.write("my.cfg", tasks::darknet::cfg_text(tasks::darknet::network_of(recipe, 3), recipe));
  ASSERT_THAT(train_cfg("second"), succeeds());
  EXPECT_TRUE(identical("first", "second"));
}

TEST_F(Darknet, StopbackwardFreezesTheLayersUpToItsOwn) {
  std::string text = kCfg;
  dir_.write("my.cfg", text.insert(text.find("groups=8"), "stopbackward=3\n"));
  const auto has_moved = [&](int layer) {
    const std::string path = "/model/" + tasks::darknet::names_of(layer).shift;
    return open("run/checkpoint.h5").read(path).to_floats()[0] != 0;
  };
  ASSERT_THAT(train_cfg("run", {"--stop-after", "3"}), succeeds());
  EXPECT_FALSE(has_moved(0) || has_moved(2));
  EXPECT_TRUE(has_moved(5));
  ASSERT_THAT(train_cfg("run", {"--stop-after", "4"}), succeeds());
  EXPECT_TRUE(has_moved(0) && has_moved(2));
}

TEST_F(Darknet, LearnsToFindShapes) {
  write_yolo(dir_ / "shapes", {.train = 200, .val = 30, .most_boxes = 2});
  ASSERT_THAT(train_cfg("run", set({"max_batches=500", "batch=8", "lanes=1", "net.steps=400,460",
                                    "random=0"})),
              succeeds());
  EXPECT_GT(column("run", "/eval/AP50").back(), 0.5);
}

TEST_F(Darknet, RefusesWhatItCannotHonour) {
  EXPECT_THAT(train_cfg("run", set({"lerning_rate=1"})), fails_with(2, {"learning_rate?"}));
  EXPECT_THAT(train_cfg("run", set({"mixup=1"})), fails_with(2, {"mixup", "not supported"}));
  EXPECT_THAT(train_cfg("run", set({"scales=.1"})), fails_with(2, {"my.cfg:13", "2 steps and 1"}));
  EXPECT_THAT(train_cfg("run", set({"model.anchors=[4,4]"})), fails_with(2, {"takes 6"}));
  EXPECT_THAT(train_cfg("run", set({"model.backbone=yolov4"})), fails_with(2, {"model.layers"}));
}

TEST_F(Darknet, Yolov4FitsSmallGpus) {
  constexpr double kGiB = 1 << 30;
  const nlohmann::json four =
      plan_of_yolov4({"--set", "batch=16", "--ranks", "4", "--memory-limit", "16GiB"});
  EXPECT_EQ(four["parameters"], 64'363'101);
  ASSERT_EQ(four["shares"].size(), 1) << "the ranks differ";
  EXPECT_EQ(four["shares"][0]["ranks"], 4);
  EXPECT_LT(four["shares"][0]["peak_bytes"], 16 * kGiB);

  const nlohmann::json one =
      plan_of_yolov4(set({"batch=8", "sparsity.strength=0.001"}) + Words{"--memory-limit", "8GiB"});
  EXPECT_LT(one["shares"][0]["peak_bytes"], 8 * kGiB);
}

}  // namespace
}  // namespace lockstep::testing
