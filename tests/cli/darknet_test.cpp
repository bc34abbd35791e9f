#include "lockstep/tasks/darknet.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include <nlohmann/json.hpp>

#include "lockstep/data/feed.hpp"
#include "lockstep/tasks/task.hpp"

#include "cli/peer_recipe.hpp"
#include "cli/workspace.hpp"
#include "support/shapes.hpp"
#include "support/throws.hpp"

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
resize_step=8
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
  const Words changes = set({"augment.multiscale_every=2", "augment.largest_steps=[12,14]",
                             "ema.decay=0.9", "eval_every=7", "sparsity.strength=0.01",
                             "sparsity.mode=1", "augment.mixup=0.3", "blur=3", "gaussian_noise=8"});
  ASSERT_THAT(train_cfg("one", changes), succeeds({"4 input sizes, from 32x32 to 56x56"}));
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
  EXPECT_FLOAT_EQ(rates[6], 0.016F);
  EXPECT_FLOAT_EQ(rates[7], 0.008F);
  EXPECT_FLOAT_EQ(rates[13], 0.0008F);
  EXPECT_EQ(open("run/checkpoint.h5").read("/model/module_list.6.Conv2d.bias").shape, Shape{24});

  dir_.write("ours.yaml",
             "task: detect\nbatch: 4\nsteps: 1\nmodel: {cfg: my.cfg, weights: run/best.h5}");
  write_yolo(dir_ / "two", {.classes = 2});
  EXPECT_THAT(lockstep(Words{"train", "ours.yaml", "--data", "two", "--out", "tuned"} +
                       set({"image.size=[32,32]"})),
              succeeds({"Only the layers of", "matched by name: 2 of the 2"}));

  std::filesystem::remove(dir_ / "my.cfg");
  EXPECT_THAT(lockstep({"eval", "run", "--data", "shapes", "--out", "eval.h5"}),
              succeeds({"AP50"}));
}

TEST_F(Darknet, AWrittenCfgTrainsAsTheOneThatWasRead) {
  ASSERT_THAT(train_cfg("first", set({"letter_box=1", "resize=1.3", "max=2", "nms_kind=diounms",
                                      "loss.smoothing=0.1", "power=1"})),
              succeeds());
  ASSERT_THAT(lockstep({"export", "first", "--out", "out/my.weights"}), succeeds());
  const std::string written = contents_of(dir_ / "out/my.cfg");
  EXPECT_THAT(written, ::testing::StartsWith("[net]")) << "it has nothing to leave out";
  EXPECT_THAT(lockstep({"eval", "out/my.cfg", "--data", "shapes", "--out", "e.h5", "--threads", "1",
                        "--set", "model.weights=out/my.weights"}),
              succeeds({"which may be training images"}));
  dir_.write("my.cfg", written);
  ASSERT_THAT(train_cfg("second"), succeeds());
  EXPECT_TRUE(identical("first", "second"));
}

TEST_F(Darknet, ALaterCfgIsWrittenAsItWasRead) {
  std::string cfg = kCfg;
  dir_.write("my.cfg", cfg.replace(cfg.find("=linear"), 7, "=logistic") +
                           "new_coords=1\nobjectness_smooth=1\nscale_x_y=2\n");
  ASSERT_THAT(train_cfg("first", set({"adam=1", "B1=0.8", "batch=6", "mosaic=0", "mixup=1",
                                      "blur=5", "gaussian_noise=20", "random=0"})),
              succeeds());
  ASSERT_THAT(lockstep({"export", "first", "--out", "out/my.weights"}), succeeds());
  const std::string written = contents_of(dir_ / "out/my.cfg");
  EXPECT_THAT(written, ::testing::StartsWith("[net]")) << "it has nothing to leave out";
  dir_.write("my.cfg", written);
  ASSERT_THAT(train_cfg("second"), succeeds());
  EXPECT_TRUE(identical("first", "second"));
}

TEST_F(Darknet, AWrittenCfgSaysWhatItCouldNotCarry) {
  const Words ours{"augment.flip=0.2",     "ema.decay=0.9",         "freeze.steps=1",
                   "loss.overlap_gain=50", "optimizer.clip_norm=3", "optimizer.kind=adamw",
                   "optimizer.lr=0.002",   "schedule.kind=cosine"};
  ASSERT_THAT(train_cfg("run", set(ours + Words{"steps=2", "random=0", "policy=constant",
                                                "freeze.layers=[module_list.0.]"})),
              succeeds());
  EXPECT_THAT(lockstep({"export", "run", "--out", "out/my.weights"}), succeeds(ours));
  const std::string written = contents_of(dir_ / "out/my.cfg");
  const std::string comment = written.substr(0, written.find("[net]"));
  for (const std::string& setting : ours) EXPECT_THAT(comment, ::testing::HasSubstr(setting));
  EXPECT_THAT(comment, ::testing::Not(::testing::HasSubstr("augment.hue")));
}

TEST_F(Darknet, NetKeysMeanWhatTheyDoInDarknet) {
  const auto changes = [&](const Words& overrides, const Words& ours = {}) {
    return differences(peer_recipe(dir_ / "my.cfg", {}, ours),
                       peer_recipe(dir_ / "my.cfg", overrides, ours));
  };
  using ::testing::ElementsAre;
  EXPECT_THAT(changes({"label_smooth_eps=0.2", "max_chart_loss=2", "cutmix=1", "mixup=1",
                       "mosaic_bound=1", "sgdr_mult=3", "B1=0.8", "track=0", "time_steps=1"}),
              ElementsAre());
  EXPECT_THAT(changes({"mosaic=0", "mixup=1", "blur=5", "gaussian_noise=200"}),
              ElementsAre("augment.blur: 0 -> 5", "augment.mixup: 0 -> 0.5",
                          "augment.mosaic: 0.5 -> 0", "augment.noise: 0 -> 127"));
  // Darknet's eps is for a sum over the batch, and its Adam decays all tensors.
  EXPECT_THAT(
      changes({"adam=1", "B2=0.99", "eps=0.08"}, {"batch=8"}),
      ElementsAre("optimizer.betas: [0.9, 0.999] -> [0.9, 0.99]",
                  "optimizer.bias_decay: 0 -> (not set)", "optimizer.epsilon: 1.0e-08 -> 0.01",
                  "optimizer.kind: sgd -> adam", "optimizer.norm_decay: 0 -> (not set)"));
  EXPECT_THAT(changes({"subdivisions=3"}), ElementsAre("batch: 4 -> 3", "tuned_for.batch: 4 -> 3"));
  EXPECT_THAT(changes({"ema_alpha=0.99"}, {"steps=2000"}), ElementsAre());
  EXPECT_THAT(changes({"ema_alpha=0.99"}, {"steps=6001"}),
              ElementsAre("ema.decay: (not set) -> 0.99", "ema.end: (not set) -> 5001",
                          "ema.ramp: exponential -> none", "ema.start: 1 -> 3000"));
  for (const char* key : {"dynamic_minibatch=1", "adversarial_lr=1", "sequential_subdivisions=1",
                          "time_steps=2", "power=2"}) {
    EXPECT_THAT([&] { changes({key}); }, throws_with<BadInput>("not supported")) << key;
  }
  EXPECT_THAT([&] { changes({"ema_alpha=0.99"}, {"epochs=9"}); }, throws_with<BadInput>("`steps`"));
}

TEST_F(Darknet, RandomDrawsDarknetsSizes) {
  const config::Recipe recipe = peer_recipe(
      dir_ / "my.cfg", {"width=416", "height=416", "resize_step=32", "max_batches=100000"});
  const auto task = tasks::make_task(recipe, {3, nullptr});
  const auto feed = task->training_feed();
  std::vector<Index> sides;
  for (Index step = 0; step < 100000; step += 10)
    sides.push_back(feed->fields_at(step)[0].shape[0]);
  EXPECT_EQ(std::ranges::min(sides), 320);
  EXPECT_EQ(std::ranges::max(sides), 608);
  // A factor of 1/1.13 to 1 gives 416, and one of 1 to 1.038 gives 448.
  EXPECT_NEAR(std::ranges::count(sides, 416), 1630, 120);
  EXPECT_NEAR(std::ranges::count(sides, 448), 481, 70);
  EXPECT_EQ(sides.front(), 608);
  EXPECT_THAT(std::vector(sides.end() - 9, sides.end()), ::testing::Each(608));
}

/// One slot answers for the truth, so its biases move by the rate times Darknet's step. The
/// expected moves were measured with Darknet, as tests/acceptance/darknet_training.py does.
TEST_F(Darknet, AStepIsDarknets) {
  struct Trial {
    const char* yolo;
    const char* truth;
    std::vector<double> moves;
  };
  constexpr const char* kNear = "0 0.45 0.3 0.4 0.25";
  constexpr const char* kApart = "0 0.49 0.27 0.04 0.03";
  const std::vector<Trial> trials{
      {"anchors=20,24 iou_loss=iou",
       kNear,
       {0.160746, -0.252419, 0.017384, 0.053440, -0.907247, 0.377541, -0.047426, -0.047426}},
      {"anchors=20,24 iou_loss=giou",
       kNear,
       {0.213734, -0.295834, 0.042571, 0.041592, -0.907247, 0.377541, -0.047426, -0.047426}},
      {"anchors=20,24 iou_loss=diou",
       kNear,
       {0.192073, -0.285876, 0.020061, 0.054806, -0.907247, 0.377541, -0.047426, -0.047426}},
      {"anchors=20,24 iou_loss=ciou",
       kNear,
       {0.192073, -0.285876, 0.020084, 0.054787, -0.907247, 0.377541, -0.047426, -0.047426}},
      {"anchors=3,4 iou_loss=iou",
       kApart,
       {-13.010145, 11.903826, -32.369808, -22.312107, -0.907247, 0.377541, -0.047426, -0.047426}},
      {"anchors=3,4 iou_loss=giou",
       kApart,
       {0.232465, -0.217423, 0.589523, 0.411930, -0.907247, 0.377541, -0.047426, -0.047426}},
      {"anchors=3,4 iou_loss=diou",
       kApart,
       {0.617986, -0.585619, 0.141011, 0.087129, -0.907247, 0.377541, -0.047426, -0.047426}},
      {"anchors=3,4 iou_loss=ciou",
       kApart,
       {0.617986, -0.585619, 0.141011, 0.087129, -0.907247, 0.377541, -0.047426, -0.047426}},
      {"anchors=20,24 iou_loss=ciou max_delta=0.06",
       kNear,
       {0.060000, -0.060000, 0.020084, 0.054787, -0.907247, 0.377541, -0.047426, -0.047426}},
      {"anchors=20,24 iou_loss=ciou iou_thresh=0.2 label_smooth_eps=0.2",
       kNear,
       {0.064024, -0.095292, 0.006695, 0.018262, -0.907247, 0.277541, 0.052574, 0.052574}},
      {"anchors=20,24 new_coords=1 iou_loss=mse",
       kNear,
       {0.007091, -0.008071, 0.001350, -0.000563, -0.095255, 0.088723, -0.002142, -0.002142}},
      {"anchors=20,24 new_coords=1 iou_loss=ciou max_delta=0.06",
       kNear,
       {0.014668, -0.014851, 0.004926, 0.014668, -0.095255, 0.088723, -0.002142, -0.002142}},
      {"anchors=20,24 new_coords=1 iou_loss=ciou objectness_smooth=1 ignore_thresh=0.15",
       kNear,
       {0.046727, -0.071223, 0.004926, 0.018447, -0.125729, 0.088723, -0.002142, -0.002142}},
      {"anchors=20,24 iou_loss=ciou objectness_smooth=1 ignore_thresh=0.9",
       kNear,
       {0.192073, -0.285876, 0.020084, 0.054787, -1.907247, 0.377541, -0.047426, -0.047426}},
  };
  const std::vector<float> start{0.3F, -0.2F, 0.1F, -0.3F, -2, 0.5F, -3, -3};
  std::vector<float> numbers(start.size() * (1 + 3 * 16 * 16));
  std::ranges::copy(start, numbers.begin());
  dir_.write("start.weights",
             std::string("\0\0\0\0\2\0\0\0\5", 9) + std::string(11, '\0') +
                 std::string(reinterpret_cast<const char*>(numbers.data()), 4 * numbers.size()));
  dir_.write("one/data.yaml", "names: [a, b, c]\ntrain: images/train\nval: images/val");
  for (const auto& [yolo, truth, moves] : trials) {
    SCOPED_TRACE(yolo);
    for (const auto& [split, grey] : {std::pair{"train", 'd'}, {"val", 'e'}}) {
      dir_.write(fmt::format("one/images/{}/0.pgm", split),
                 "P5\n64 64\n255\n" + std::string(4096, grey));
      dir_.write(fmt::format("one/labels/{}/0.txt", split), truth);
    }
    std::string cfg = fmt::format(
        "[net] batch=2 width=64 height=64 max_batches=1 learning_rate=1 momentum=0 decay=0 flip=0 "
        "[convolutional] filters=8 size=16 stride=16 activation={} "
        "[yolo] classes=3 num=1 jitter=0 scale_x_y=1.1 iou_normalizer=0.07 {}",
        std::strstr(yolo, "new_coords=1") != nullptr ? "logistic" : "linear", yolo);
    std::ranges::replace(cfg, ' ', '\n');
    dir_.write("one.cfg", cfg);
    ASSERT_THAT(lockstep({"train", "one.cfg", "--data", "one", "--out", "run", "--restart",
                          "--threads", "1", "--set", "model.weights=start.weights"}),
                succeeds());
    const auto biases =
        open("run/checkpoint.h5").read("/model/module_list.0.Conv2d.bias").to_floats();
    for (std::size_t i = 0; i < start.size(); ++i) {
      EXPECT_NEAR(biases[i] - start[i], moves[i], 2e-6 + 1e-4 * std::abs(moves[i])) << i;
    }
  }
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
  // Darknet's default. At YOLOv4's 0.07, boxes need far more than 500 steps to find their places.
  std::string cfg = kCfg;
  dir_.write("my.cfg", cfg.replace(cfg.find("0.07"), 4, "0.75"));
  std::filesystem::remove_all(dir_ / "shapes");
  write_yolo(dir_ / "shapes", {.train = 200, .val = 30, .most_boxes = 2});
  ASSERT_THAT(train_cfg("run", set({"max_batches=500", "batch=8", "lanes=1", "net.steps=400,460",
                                    "random=0"})),
              succeeds());
  EXPECT_GT(column("run", "/eval/AP50").back(), 0.6);
}

TEST_F(Darknet, RefusesWhatItCannotHonour) {
  EXPECT_THAT(train_cfg("run", set({"lerning_rate=1"})), fails_with(2, {"learning_rate?"}));
  EXPECT_THAT(train_cfg("run", set({"mixup=5", "mosaic=0"})),
              fails_with(2, {"mixup", "not supported"}));
  EXPECT_THAT(train_cfg("run", set({"net.batch=1"})), fails_with(2, {"--set batch=64"}));
  EXPECT_THAT(train_cfg("run", set({"scales=.1"})), fails_with(2, {"my.cfg:14", "2 steps and 1"}));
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
