#include <nlohmann/json.hpp>

#include "lockstep/config/settings.hpp"

#include "cli/peer_recipe.hpp"
#include "cli/workspace.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

using ::testing::IsSupersetOf;

struct Published {
  std::string recipe;
  Index parameters = 0;

  friend std::ostream& operator<<(std::ostream& out, const Published& p) { return out << p.recipe; }
};

class Detecting : public Workspace {
 protected:
  Detecting() : Workspace("classify") { write_coco(dir_ / "shapes", {.train = 8, .val = 3}); }

  static Words thin() {
    return set({"model.width=0.0625", "model.neck.width=0.0625", "model.weights=none"}) +
           Words{"--threads", "1", "--device", "cpu"};
  }
};

class PpYolo : public Detecting, public ::testing::WithParamInterface<Published> {
 protected:
  static std::string recipe() {
    return LOCKSTEP_SOURCE_DIR "/inputs/detect/" + GetParam().recipe + ".yaml";
  }
};

TEST_P(PpYolo, HasThePublishedNumberOfParameters) {
  const Outcome plan =
      lockstep(Words{"plan", recipe(), "--json", "--threads", "1", "--device", "cpu"} +
               set({"batch=1", "augment.sizes=[96]", "image.size=[32,32]"}));
  ASSERT_THAT(plan, succeeds());
  EXPECT_EQ(nlohmann::json::parse(plan.out)["parameters"], GetParam().parameters);
}

/// The recipes have mixup, DropBlock and a moving average.
TEST_P(PpYolo, HasTheSameBitsOnAnyRanksAndAcrossAResume) {
  const auto train = [&](const std::string& out, int ranks, const Words& more = {}) {
    return lockstep(Words{"train", recipe(), "--data", "shapes", "--out", out} + thin() + more +
                        set({"batch=4", "steps=4", "eval_every=0", "schedule.warmup_steps=2",
                             "augment.sizes=[64,96]", "image.size=[64,64]", "optimizer.lr=1e-4"}),
                    {.ranks = ranks});
  };
  ASSERT_THAT(train("1", 0), succeeds());
  for (const int ranks : {2, 3, 4}) {
    ASSERT_THAT(train(std::to_string(ranks), ranks), succeeds());
    EXPECT_TRUE(identical("1", std::to_string(ranks)));
  }
  ASSERT_THAT(train("resumed", 2, {"--stop-after", "3"}), succeeds());
  ASSERT_THAT(train("resumed", 0), succeeds());
  EXPECT_TRUE(identical("1", "resumed"));
}

INSTANTIATE_TEST_SUITE_P(Recipes, PpYolo,
                         ::testing::Values(Published{"ppyolo", 47'045'559},
                                           Published{"ppyolo-r18", 13'135'838},
                                           Published{"ppyolov2", 54'579'383},
                                           Published{"ppyolo-tiny", 1'086'147}));

constexpr const char* kBase = R"(
architecture: YOLOv3
YOLOv3: {backbone: ResNet, neck: PPYOLOFPN, yolo_head: YOLOv3Head, post_process: BBoxPostProcess}
ResNet: {depth: 18, variant: d, return_idx: [2, 3], dcn_v2_stages: [3], freeze_at: 0}
PPYOLOFPN: {coord_conv: true, conv_block_num: 0, drop_block: true, keep_prob: 0.8}
YOLOv3Head:
  anchors: [[12, 12], [30, 24]]
  anchor_masks: [[1], [0]]
YOLOv3Loss: {downsample: [32, 16], scale_x_y: 1.1, iou_loss: IouLoss}
IouLoss: {giou: true}
BBoxPostProcess:
  decode: {name: YOLOBox, scale_x_y: 1.1}
  nms: {name: MatrixNMS, background_label: -1}
epoch: 100
)";

constexpr const char* kPaddleConfig = R"(_BASE_: [base/model.yml]
epoch: 2
use_ema: true
worker_num: 12
TrainDataset: {name: COCODataSet, dataset_dir: shapes, image_dir: train,
               anno_path: annotations/instances_train.json}
EvalDataset: !COCODataSet {dataset_dir: shapes, image_dir: val,
                           anno_path: annotations/instances_val.json}
TrainReader:
  batch_size: 2
  mixup_epoch: 0
  sample_transforms:
    - Decode: {}
    - Mixup: {alpha: 2.}
    - RandomCrop: {aspect_ratio: null}
    - RandomExpand: {prob: 0.25, fill_value: 9}
  batch_transforms:
    - BatchRandomResize: {target_size: [64, [64, 96]], keep_ratio: False}
    - Gt2YoloTarget: {anchors: [[12, 12], [30, 24]], iou_thresh: 0.3}
EvalReader:
  sample_transforms:
    - Resize: {target_size: [64, 96], keep_ratio: False, interp: 2}
LearningRate:
  base_lr: 0.004
  schedulers:
  - !PiecewiseDecay {gamma: 0.5, milestones: [1, 2]}
  - !LinearWarmup {start_factor: 0., steps: 1}
)";

constexpr const char* kLegacy = R"(architecture: YOLOv3
_READER_: reader.yml
max_iters: 250000
use_fine_grained_loss: true
metric: VOC
YOLOv3: {backbone: ResNet}
ResNet: {depth: 18, variant: d, norm_type: sync_bn, freeze_at: 0, freeze_norm: false,
         feature_maps: [3, 4, 5], dcn_v2_stages: [5]}
YOLOv3Head: {coord_conv: true, iou_aware: true}
YOLOv3Loss: {iou_loss: DiouLossYolo, iou_aware_loss: IouAwareLoss}
IouLoss: {loss_weight: 2.5}
LearningRate:
  base_lr: 0.004
  schedulers:
  - !PiecewiseDecay
    gamma: 0.1
    milestones: [150000, 200000]
TrainReader: {batch_size: 2}
)";

constexpr const char* kPaddleReader = R"(TrainReader:
  dataset:
    !COCODataSet
      dataset_dir: shapes
  batch_size: 24
  mixup_epoch: 0
  sample_transforms:
    - !DecodeImage {with_mixup: true}
    - !ResizeImage {target_size: [96, 128]}
    - !MixupImage {}
    - !ColorDistort {hue: [-1, 1, 0.75]}
  batch_transforms:
    - !RandomShape {sizes: [64], random_inter: true}
EvalReader:
  sample_transforms:
    - !ResizeImage {target_size: 64}
)";

class PaddleConfig : public Detecting {
 protected:
  PaddleConfig() {
    dir_.write("base/model.yml", kBase);
    dir_.write("current.yml", kPaddleConfig);
    dir_.write("legacy.yml", kLegacy);
    dir_.write("reader.yml", kPaddleReader);
  }

  /// As "key=a,b".
  Words settings_of(const std::string& run) const {
    Words lines;
    for (const config::Setting& setting :
         config::parse_yaml(contents_of(dir_ / run / "recipe.yaml"), run)) {
      std::string line = setting.key + '=';
      for (const std::string& item : setting.value.items) line += item + ',';
      lines.push_back(line.substr(0, line.size() - (setting.value.items.empty() ? 0 : 1)));
    }
    return lines;
  }
};

TEST_F(PaddleConfig, TrainsWithItsOwnPathsAndEditsOnAnyRanks) {
  const Words command = Words{"train", "current.yml"} + thin() +
                        set({"reference_gpus=2", "TrainDataset.allow_empty=true"});
  ASSERT_THAT(lockstep(command),
              succeeds({"batch_size 2 times reference_gpus 2", "always on",
                        "worker_num has no effect", "--set nms.keep=100", "Done after 4 steps"}));
  EXPECT_THAT(settings_of("output/current"), IsSupersetOf({"batch=4",
                                                           "model.deformable=5",
                                                           "model.strides=32,16",
                                                           "model.neck.coordinates=paddle",
                                                           "model.drop_block.keep=0.8",
                                                           "model.masks=1,0",
                                                           "model.grid_scale=1.1",
                                                           "loss.iou.kind=giou",
                                                           "loss.anchor_iou=0.3",
                                                           "augment.transforms=mixup,crop,expand",
                                                           "augment.mixup.beta=2,1.5",
                                                           "augment.expand.probability=0.75",
                                                           "augment.crop.aspect=",
                                                           "augment.widths=64,96",
                                                           "augment.interpolations=nearest",
                                                           "image.interpolation=cubic",
                                                           "schedule.gammas=0.5,0.1",
                                                           "schedule.form=successive",
                                                           "ema.ramp=paddle",
                                                           "nms.kind=matrix"}));
  ASSERT_THAT(lockstep(command + Words{"--out", "three"}, {.ranks = 3}), succeeds());
  EXPECT_TRUE(identical("output/current", "three"));
}

TEST_F(PaddleConfig, ALegacyOneKeepsItsMeaningsAndHasItsRateScaled) {
  const Outcome outcome = lockstep(Words{"train", "legacy.yml", "--stop-after", "1"} + thin());
  ASSERT_THAT(outcome, succeeds({"batch_size 2 times reference_gpus 1", "mixup is off", "IouLoss",
                                 "resized once"}));
  EXPECT_THAT(outcome, succeeds({"The rate is 6.25e-05", "published for a batch of 128"}));
  EXPECT_THAT(
      settings_of("output/legacy"),
      IsSupersetOf({"steps=250000", "schedule.milestone_steps=150000,200000", "model.deformable=5",
                    "model.neck.coordinates=symmetric", "loss.iou.kind=diou", "loss.iou.weight=5",
                    "loss.iou.plain_centres=true", "loss.iou_aware.one_sided=true",
                    "augment.transforms=distort",
                    "augment.widths=", "augment.interpolations=nearest,linear,area,cubic,lanczos",
                    "augment.distort.model=linear", "augment.distort.hue=-1,1,0.25",
                    "eval.metric=voc11", "nms.kind=greedy"}));
}

TEST_F(PaddleConfig, APublishedRateFollowsTheBatchUnlessTheUserChoseIt) {
  const auto rate = [&](const Words& theirs, const Words& ours = {}) {
    return peer_recipe(dir_ / "current.yml", theirs, ours).number("optimizer.lr");
  };
  // The model zoo trains this model at 0.004, on 128 images.
  EXPECT_DOUBLE_EQ(rate({}), 0.004 * 2 / 128);
  EXPECT_DOUBLE_EQ(rate({"TrainReader.batch_size=32"}), 0.001);
  EXPECT_DOUBLE_EQ(rate({"reference_gpus=4"}, {"batch=64"}), 0.002);
  for (const char* chosen :
       {"reference_gpus=1", "LearningRate.base_lr=0.004", "OptimizerBuilder.optimizer.type=Adam"}) {
    EXPECT_EQ(rate({chosen}), 0.004) << chosen;
  }
  std::string edited = kPaddleConfig;
  dir_.write("current.yml", edited.replace(edited.find("0.004"), 5, "0.003"));
  EXPECT_EQ(rate({}), 0.003);
}

TEST_F(PaddleConfig, LeavesOutImagesWithoutObjectsUnlessItAllowsThem) {
  const auto share = [&](const char* file, const Words& overrides) {
    return peer_recipe(dir_ / file, overrides).number("sampler.background");
  };
  EXPECT_EQ(share("legacy.yml", {}), 0);
  EXPECT_EQ(share("legacy.yml", {"TrainReader.drop_empty=false"}), 1);

  const Words command = Words{"train", "current.yml"} + thin();
  ASSERT_THAT(lockstep(command), succeeds({"on 6 images", "no objects: 2", "Done after 6 steps"}));
  EXPECT_THAT(lockstep(command + Words{"--out", "some", "--stop-after", "1"} +
                       set({"TrainDataset.allow_empty=true", "TrainDataset.empty_ratio=0.2"})),
              succeeds({"on 7 images"}));

  // Other pixels in an image without objects change nothing.
  write_bytes(dir_ / "shapes/train/0004.ppm", make_scene({}, 99).image);
  ASSERT_THAT(lockstep(command + Words{"--out", "again"}), succeeds());
  EXPECT_EQ(result<std::string>("again", "fingerprint"),
            result<std::string>("output/current", "fingerprint"));
}

TEST_F(PaddleConfig, RefusesWhatItCannotHonourByName) {
  for (const auto& [assignment, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"architecture=FasterRCNN", "FasterRCNN is not supported"},
           {"YOLOv3.backbone=DarkNet", "DarkNet is not supported"},
           {"TrainReader.sample_transforms=[{Mosaic: {}}]", "transform Mosaic"},
           {"YOLOv3Head.anchors=[[9, 9], [30, 24]]", "current.yml:19"},
           {"YOLOv3Head.iou_aware=true", "both or neither"},
           {"YOLOv3Loss.ignore_tresh=0.5", "Did you mean YOLOv3Loss.ignore_thresh"}}) {
    EXPECT_THAT(lockstep(Words{"plan", "current.yml"} + set({assignment})),
                fails_with(2, {complaint}));
  }
}

}  // namespace
}  // namespace lockstep::testing
