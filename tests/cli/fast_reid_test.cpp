// fast-reid's configs as recipes. tests/acceptance/fast_reid_configs.sh tries the real ones.

#include "lockstep/importers/importer.hpp"
#include "lockstep/run/recipe/recipe.hpp"

#include "cli/peer_recipe.hpp"
#include "cli/workspace.hpp"
#include "support/datasets.hpp"
#include "support/scoped_variable.hpp"
#include "support/throws.hpp"

namespace lockstep::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr const char* kCurrent = R"(
MODEL:
  FREEZE_LAYERS: [backbone]
  BACKBONE: {DEPTH: 18x, NORM: syncBN}
  HEADS: {WITH_BNNECK: True, CLS_LAYER: CircleSoftmax, SCALE: 16, MARGIN: 0.2}
  LOSSES:
    NAME: ("CrossEntropyLoss", "TripletLoss",)
INPUT:
  SIZE_TRAIN: !!python/tuple [32, 16]
  SIZE_TEST: (32, 16)
  FLIP: {ENABLED: True}
DATALOADER: {SAMPLER_TRAIN: NaiveIdentitySampler, NUM_WORKERS: 2}
SOLVER: {IMS_PER_BATCH: 16, MAX_EPOCH: 1, FREEZE_ITERS: 1, WARMUP_ITERS: 2}
OUTPUT_DIR: logs/a run
)";

constexpr const char* kOf2020 = R"(
MODEL:
  META_ARCHITECTURE: MGN
  OPEN_LAYERS: [b1_pool, b1_head]
  BACKBONE: {DEPTH: 101, WITH_IBN: True}
  HEADS: {IN_FEAT: 300, POOL_LAYER: gempool, CLS_LAYER: circle}
  LOSSES:
    NAME: [CrossEntropyLoss, TripletLoss]
    CE: {SCALE: 0.25}
    TRI: {SCALE: 0.1, NORM_FEAT: True}
INPUT: {DO_AUTOAUG: True, REA: {ENABLED: True}}
SOLVER: {MAX_ITER: 800, SCHED: DelayedCosineAnnealingLR, FREEZE_ITERS: 5}
)";

class FastReid : public Workspace {
 protected:
  /// `overrides` are of the peer's keys.
  importers::Imported translate(const std::string& yaml, const Words& overrides) const {
    importers::ConfigFile file{.path = dir_.write("c.yml", yaml)};
    importers::ImportRequest request;
    for (const std::string& text : overrides) {
      request.overrides.push_back(config::parse_assignment(text));
    }
    const importers::Importer* importer = importers::identify(file);
    if (importer == nullptr) throw Failure("not recognised");
    return importer->translate(file, request);
  }

  config::Recipe recipe(const std::string& yaml, const Words& overrides = {}) const {
    return peer_recipe(dir_.write("c.yml", yaml), overrides);
  }

  /// Those of `expected`, our keys, that the recipe does not have already.
  static Words unmet(const config::Recipe& recipe, const Words& expected) {
    return differences(recipe, run::parse_recipe(recipe.yaml(), "resolved", expected));
  }

  ScopedVariable datasets_{"FASTREID_DATASETS", {}};
};

TEST_F(FastReid, TheCurrentSchemaHasItsOwnDefaults) {
  EXPECT_THAT(unmet(recipe(kCurrent),
                    {"model.backbone=resnet18", "model.stem_pool=ceil", "model.weights=none",
                     "model.classifier=circle", "model.classifier_scale=16", "image.size=[32, 16]",
                     "image.mean=[0.485, 0.456, 0.406]", "loss.triplet.mining=weighted",
                     "augment.flip=0.5", "augment.pad=0", "freeze.layers=[backbone.]", "epochs=1",
                     "schedule.by_epoch=true", "schedule.milestones=[30, 55]", "precision=fp32",
                     "optimizer.bias_decay=5e-4", "eval_every_epochs=20", "data.train=Market1501"}),
              IsEmpty());
}

TEST_F(FastReid, TheSchemaOf2020CountsIterationsAndSumsLosses) {
  const config::Recipe mgn = recipe(kOf2020);
  EXPECT_THAT(unmet(mgn, {"model.architecture=mgn_2020",
                          "model.embedding=300",
                          "model.pool=gem_trained",
                          "model.stem_pool=padded",
                          "model.classifier_scale=128",
                          "loss.cross_entropy.weight=2",
                          "loss.triplet.weight=0.5",
                          "loss.triplet.mining=hard",
                          "loss.triplet.distance=unit",
                          "steps=800",
                          "schedule.delay_steps=100",
                          "eval_every=50",
                          "optimizer.bias_decay=0",
                          "freeze.except=[b1_pool., b1_head.]",
                          "sampler.kind=balanced",
                          "augment.pad=10",
                          "augment.auto=1",
                          "augment.auto_decay_steps=100",
                          "augment.erase_form=2020",
                          "augment.erase_value=[0.596, 0.558, 0.497]"}),
              IsEmpty());
  EXPECT_THAT(mgn.text("model.weights"), HasSubstr("/resnet101_ibn_a-"));
  EXPECT_THAT(unmet(recipe(kOf2020, {"SOLVER.SWA.ENABLED=True", "SOLVER.SWA.ITER=50",
                                     "SOLVER.SWA.LR_SCHED=True"}),
                    {"steps=850", "swa.start=800", "schedule.end_step=800", "swa.lr_factor=10"}),
              IsEmpty());
}

TEST_F(FastReid, SwitchesTakeEffect) {
  const std::vector<std::pair<Words, Words>> cases{
      {{"MODEL.META_ARCHITECTURE=MoCo"}, {"loss.memory.weight=1", "loss.memory.kind=cosface"}},
      {{"MODEL.LOSSES.NAME=('Cosface',)"}, {"loss.cosface.weight=1", "loss.triplet.weight=0"}},
      {{"MODEL.LOSSES.CE.EPSILON=-1"}, {"loss.adaptive_smoothing=0.2", "loss.smoothing=0"}},
      {{"MODEL.LOSSES.TRI.NORM_FEAT=True"}, {"loss.triplet.distance=unit_squared"}},
      {{"SOLVER.HEADS_LR_FACTOR=10"}, {"optimizer.lr_factors=[heads.=10]"}},
      {{"SOLVER.CLIP_GRADIENTS.ENABLED=True"},
       {"optimizer.clip_norm=5", "optimizer.clip_each=false"}},
      {{"SOLVER.IMS_PER_BATCH=32"}, {"batch=32", "tuned_for.batch=16"}},
      {{"INPUT.CROP.ENABLED=True", "INPUT.CROP.SIZE=[24,8]"},
       {"image.size=[24, 8]", "augment.crop_from=[32, 16]", "image.test_crop_from=[32, 16]"}},
      {{"TEST.RERANK.ENABLED=True", "TEST.PRECISE_BN.ENABLED=True"},
       {"eval.rerank.enabled=true", "precise_bn.batches=300"}},
      {{"DATASETS.NAMES=('VeRi','MSMT17')"}, {"data.train=[VeRi, MSMT17]"}},
      {{"SOLVER.DELAY_EPOCHS=4"},
       {"schedule.kind=step", "schedule.delay_epochs=4", "schedule.form=fast-reid"}},
      {{"MODEL.LOSSES.NAME=('TripletLoss','FocalLoss')"}, {"loss.focal.weight=0"}},
      {{"MODEL.BACKBONE.NORM=FrozenBN", "MODEL.HEADS.NORM=GN"},
       {"model.norm=frozen", "model.neck_norm=group"}},
      {{"MODEL.BACKBONE.NORM=GhostBN"}, {"model.norm=batch"}},
      {{"MODEL.BACKBONE.NAME=build_resnest_backbone", "MODEL.BACKBONE.DEPTH=101x",
        "MODEL.BACKBONE.WITH_NL=True", "MODEL.BACKBONE.PRETRAIN=True"},
       {"model.backbone=resnest101", "model.weights=timm/resnest101e.in1k"}},
      {{"MODEL.BACKBONE.NAME=build_osnet_backbone", "MODEL.BACKBONE.DEPTH=x0_5",
        "MODEL.BACKBONE.WITH_IBN=True"},
       {"model.backbone=osnet_x0_5", "model.ibn=true"}},
      {{"MODEL.BACKBONE.NAME=build_vit_backbone", "MODEL.BACKBONE.DEPTH=base",
        "MODEL.BACKBONE.STRIDE_SIZE=(8, 8)", "MODEL.BACKBONE.PRETRAIN=True",
        "MODEL.BACKBONE.PRETRAIN_PATH=/absent/jx_vit_base_p16_224-80ecf9dd.pth"},
       {"model.backbone=vit_base", "model.pool=backbone", "model.position_grid=[3, 1]",
        "model.drop_path=0.1", "model.weights=google/vit-base-patch16-224",
        "optimizer.decays=[backbone.cls_token=0.0005, backbone.pos_embed=0.0005]"}},
      {{"MODEL.META_ARCHITECTURE=Distiller", "KD.EMA.ENABLED=True"},
       {"distill.weight=1", "distill.momentum=0.999"}},
      {{"MODEL.BACKBONE.PRETRAIN=True", "MODEL.WEIGHTS=/m.pth"}, {"model.weights=/m.pth"}},
  };
  for (const auto& [theirs, ours] : cases) {
    EXPECT_THAT(unmet(recipe(kCurrent, theirs), ours), IsEmpty()) << theirs[0];
  }
  EXPECT_THAT(translate(kCurrent, {"INPUT.REA.PROB=0.3"}).notes,
              Contains(HasSubstr("INPUT.REA.PROB has no effect")));
  EXPECT_THAT(translate(kOf2020, {"MODEL.BACKBONE.PRETRAIN_PATH=absent.pth"}).notes,
              Contains(HasSubstr("add MODEL.BACKBONE.PRETRAIN_PATH ''")));
}

TEST_F(FastReid, WhatIsUnsupportedIsNamed) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"MODEL.BACKBONE.NAME=build_regnet_backbone", "build_regnet_backbone is not supported"},
      {"MODEL.HEADS.NORM=LN", "(MODEL.HEADS.NORM): LN"},
      {"MODEL.HEADS.POOL_LAYER=Identity", "Identity is not supported"},
      {"MODEL.META_ARCHITECTURE=DistillerOverhaul", "DistillerOverhaul"},
      {"MODEL.LOSSES.NAME=('CenterLoss',)", "not CenterLoss"},
      {"INPUT.SIZE_TEST=[256]", "[height, width]"},
      {"SOLVER.MAX_ITER=5", "Write SOLVER.MAX_EPOCH instead"},
      {"DATALOADER.NAIVE_WAY=True", "MAX_ITER counts epochs"},
      {"MODEL.BACKBONE.DEPTH=base", "base is not supported"},
      {"SOLVER.BASELR=1", "Did you mean SOLVER.BASE_LR?"},
      {"SOLVER.BASE_LR=-1", "--set (SOLVER.BASE_LR)"},
      {"_BASE_=other.yml", "unknown key"}};
  for (const auto& one : cases) {
    EXPECT_THAT([&] { recipe(kCurrent, {one.first}); }, throws_with<BadInput>(one.second));
  }
  EXPECT_THAT([&] { recipe(kOf2020, {"MODEL.HEADS.NORM=GhostBN", "MODEL.HEADS.NORM_SPLIT=2"}); },
              throws_with<BadInput>("NORM_SPLIT", "spans the global batch"));
  EXPECT_THAT([&] { recipe(kOf2020, {"SOLVER.WARMUP_ITERS=101"}); },
              throws_with<BadInput>("DELAY_ITERS", "at least WARMUP_ITERS"));
  EXPECT_THAT([&] { recipe("SOLVER:\n  BASE_LR: !!python/object/apply:eval ['1']"); },
              throws_with<BadInput>("c.yml:2", "never executed"));
}

TEST_F(FastReid, ATeachersConfigIsReadForItsNetwork) {
  dir_.write("big.yml",
             "MODEL: {PIXEL_MEAN: [51, 51, 51], BACKBONE: {DEPTH: 101x, PRETRAIN: True}}");
  const std::string pupil = "MODEL: {META_ARCHITECTURE: Distiller, BACKBONE: {DEPTH: 18x}}\n";
  const config::Recipe taught =
      recipe(pupil + "KD: {MODEL_CONFIG: [big.yml], MODEL_WEIGHTS: [b.pth]}");
  EXPECT_EQ(taught.text("distill.teacher"), "b.pth");
  const auto& inclusions = importers::inclusions();
  const auto inclusion = std::ranges::find(inclusions, "reid", &importers::Inclusion::task);
  EXPECT_THAT(inclusion->read(taught.text(inclusion->key)).settings.at(0).value.items,
              ::testing::IsSupersetOf({"model.backbone=resnet101", "image.mean=[0.2,0.2,0.2]"}));
  EXPECT_THAT([&] { recipe(pupil + "KD: {MODEL_CONFIG: [a, b], MODEL_WEIGHTS: [c, d]}"); },
              throws_with<BadInput>("Name one teacher"));
}

TEST_F(FastReid, AConfigMayNameAnyFolderOfTheDatasets) {
  write_market(dir_ / "datasets/Yard");
  dir_.write("own.yml", std::string(kCurrent) + "DATASETS: {NAMES: [Yard], TESTS: [Yard]}");
  const Words command =
      Words{"train", "own.yml", "--threads", "1"} + set({"model.width=4", "steps=1"});
  EXPECT_THAT(lockstep(command + Words{"--data", "datasets", "DATASETS.TESTS", "('Street',)"}),
              fails_with(2, {"'Street'", "its folders are: Yard"}));
  EXPECT_THAT(lockstep(command), succeeds({"The data is the config's", "mAP"}));
}

TEST_F(FastReid, AConfigForALargerDatasetIsRefusedWithSettingsThatFit) {
  dir_.write("base.yml", kCurrent);
  dir_.write("c.yml",
             "_BASE_: base.yml\nSOLVER: {MAX_EPOCH: 60, FREEZE_ITERS: 1000, WARMUP_ITERS: 2000}");
  const Words options{"c.yml", "--data", "data", "--threads", "1", "--set", "model.width=4"};
  const Words remedy{"schedule.warmup_steps=18", "freeze.steps=18"};
  EXPECT_THAT(lockstep(Words{"train"} + options), fails_with(2, remedy));
  EXPECT_THAT(lockstep(Words{"plan"} + options + set(remedy)), succeeds());
  EXPECT_THAT(lockstep(Words{"plan"} + options + set({"SOLVER.MAX_EPOCH=5"})), succeeds());
}

TEST_F(FastReid, TrainsAndEvaluatesWithTheConfigsOwnPaths) {
  const Words thin = {"--threads", "1", "--set", "model.width=4", "steps=3"};
  dir_.write("configs/base.yml", kCurrent);
  dir_.write("configs/m/c.yml", "_BASE_: ../base.yml\nSOLVER: {BASE_LR: 1}");
  const Words command =
      Words{"train", "configs/m/c.yml", "SOLVER.BASE_LR", "1e-3", "MODEL.LOSSES.CE.EPSILON", "-1"} +
      thin;
  EXPECT_THAT(lockstep(command), fails_with(2, {"--data DIR is missing", "datasets/Market1501"}));
  EXPECT_THAT(lockstep(Words{"plan", "configs/m/c.yml"} + thin), succeeds({"without data"}));

  write_market(dir_ / "datasets/Market-1501-v15.09.15");
  ASSERT_THAT(lockstep(command, {.ranks = 2}),
              succeeds({"fast-reid", "NUM_WORKERS has no effect"}));
  EXPECT_THAT(contents_of(dir_ / "logs/a run/log.txt"), HasSubstr("NUM_WORKERS has no effect"));
  EXPECT_THAT(contents_of(dir_ / "logs/a run/recipe.yaml"), HasSubstr("\n  lr: 0.001\n"));

  const Words evaluate = {"eval", "configs/m/c.yml", "--threads", "1", "model.width=4"};
  EXPECT_THAT(lockstep(evaluate), fails_with(2, {"names no weights"}));
  ASSERT_THAT(lockstep(evaluate + Words{"MODEL.WEIGHTS", "logs/a run/checkpoint.h5"}), succeeds());
  EXPECT_EQ(open("logs/a run/eval.h5").attribute<std::string>("/", "fingerprint"),
            result<std::string>("logs/a run", "fingerprint"));
  EXPECT_THAT(lockstep(evaluating("model_final.pth", "e.h5")),
              fails_with(2, {"--set model.weights=model_final.pth"}));

  const Words elsewhere{"MODEL.WEIGHTS", "logs/a run/best.h5", "DATASETS.NAMES", "('CUHK03',)"};
  EXPECT_THAT(lockstep(evaluate + elsewhere), succeeds({"NAMES has no effect", "mAP"}));
  const Words of_the_run{"eval",  "logs/a run", "--threads", "1",
                         "--out", "e.h5",       "--data",    "datasets/Market-1501-v15.09.15"};
  EXPECT_THAT(lockstep(of_the_run + Words{"data.test=[VeRi]"}),
              fails_with(2, {"data.test=[VeRi] cannot be honoured"}));
  EXPECT_THAT(lockstep(of_the_run + Words{"TEST.RERANK.ENABLED", "True"}),
              fails_with(2, {"Did you mean eval.rerank.enabled?"}));

  std::filesystem::remove_all(dir_ / "configs");
  ASSERT_THAT(lockstep({"train", "logs/a run/recipe.yaml", "--data", "datasets", "--out", "again",
                        "--threads", "1"}),
              succeeds());
  EXPECT_TRUE(identical("logs/a run", "again"));
}

}  // namespace
}  // namespace lockstep::testing
