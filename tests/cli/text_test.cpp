#include <nlohmann/json.hpp>

#include "lockstep/base/random.hpp"

#include "cli/workspace.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;
using Sizes = std::vector<std::pair<Index, Index>>;

constexpr const char* kTextRecipe = R"(
task: text
batch: 4
steps: 3
eval_every: 2
image: {size: [64, 64]}
model: {backbone: resnet18, width: 4, fpn_channels: 16}
loss.probability.kind: mined
optimizer: {kind: adam, lr: 0.02}
eval: {short_side: 0, max_pixels: 40000}
output: {min_score: 0.3}
)";

constexpr const char* kPython = R"(# Ours, in PytorchOCR's manner.
"""Two lines
of config."""
import os
from addict import Dict
config = Dict()
open('executed', 'w')
side = 64
config.exp_name = 'tiny'
config.train_options = {'epochs': 1, 'device': 'cuda:0',
                        'checkpoint_save_dir': f"./out/{config.exp_name}"}
config.optimizer = {'type': 'Adam', 'lr': 0.5, 'weight_decay': 1e-4}
config.optimizer['lr'] = 0.004  # Later lines prevail.
config.model = {'type': 'DetModel', 'neck': {'type': 'DB_fpn', 'out_channels': 8},
                'backbone': {'type': 'MobileNetV3', 'scale': 0.1, 'pretrained': False}}
config.loss = {'type': 'DBLoss', 'alpha': 2}
config.dataset = {
  'train': {'loader': {'batch_size': 2}, 'dataset': {'file': r'data/train.txt', 'pre_processes': [
    {'type': 'IaaAugment', 'args': [{'type': 'Affine', 'args': {'rotate': (-5, 5)}}]},
    {'type': 'EastRandomCropData', 'args': {'size': [96, side]}},
    {'type': 'MakeShrinkMap'}, {'type': 'MakeBorderMap', 'args': {'thresh_max': 0.8}}]}},
  'eval': {'dataset': {'file': 'data/val.txt', 'pre_processes': [
    {'type': 'ResizeShortSize', 'args': {'short_size': 32}}]}}}
for k, v in config.items():
    if isinstance(v, dict):
        config[k] = Dict(v)
)";

constexpr const char* kYaml = R"(
Global: {epoch_num: 1, output_dir: out/tiny, eval_batch_step: [0, 50], use_gpu: true}
Architecture:
  algorithm: DB
  Transform:
  Backbone: {name: ResNet_vd, layers: 18, dcn_stage: [false, true, true, true]}
  Neck: {name: DBFPN, out_channels: 8}
Loss: {name: DBLoss, main_loss_type: BCELoss, ohem_ratio: 2}
Optimizer: {name: Adam, lr: {name: Cosine, learning_rate: 0.004}, regularizer: {factor: 0}}
PostProcess: {box_type: poly}
Train:
  loader: {batch_size_per_card: 2}
  dataset:
    data_dir: data
    label_file_list: [data/train.txt]
    transforms:
      - DecodeImage: {img_mode: BGR}
      - DetLabelEncode:
      - EastRandomCropData: {size: [64, 64]}
      - MakeBorderMap:
      - MakeShrinkMap: {min_text_size: 4}
Eval:
  dataset:
    data_dir: data
    label_file_list: [data/val.txt]
    transforms:
      - DecodeImage: {img_mode: BGR}
      - DetResizeForTest: {image_shape: [64, 96]}
)";

/// White pages with a black bar each. Their plain background makes many pixels' losses tie.
class Text : public Workspace {
 protected:
  Text() {
    std::filesystem::remove_all(dir_ / "data");
    dir_.write("recipe.yaml", kTextRecipe);
    // One batch, so that at each step one of four ranks has the page without text.
    write_split("train", Sizes(4, {96, 128}), /*blank=*/2);
    write_split("val",
                {{64, 64}, {64, 96}, {96, 64}, {100, 130}, {33, 200}, {128, 96}, {150, 150}});
  }

  void write_split(const std::string& split, const Sizes& sizes, Index blank = -1) const {
    std::string list;
    for (Index i = 0; i < std::ssize(sizes); ++i) {
      const auto [height, width] = sizes[i];
      Random random(0, i, 0, split);
      const Index left = random.below(width / 2);
      const Index top = height / 8 + random.below(height / 2);
      const Index bottom = top + height / 4;
      const Index right = left + width / 2;
      std::string pixels(height * width, '\xff');
      for (Index y = top; y < bottom && i != blank; ++y) {
        std::fill_n(&pixels[y * width + left], right - left, '\0');
      }
      const std::string name = fmt::format("{}/{}.pgm", split, i);
      dir_.write("data/" + name, fmt::format("P5\n{} {}\n255\n", width, height) + pixels);
      const std::string word =
          fmt::format(R"({{"points": [[{0}, {1}], [{2}, {1}], [{2}, {3}], [{0}, {3}]]}})", left,
                      top, right, bottom);
      list += fmt::format("{}\t[{}]\n", name, i == blank ? "" : word);
    }
    dir_.write("data/" + split + ".txt", list);
  }

  /// Of the run "run": the detections, and the metrics.
  std::pair<std::string, std::vector<Tensor>> evaluated(const Words& more, int ranks = 0) const {
    EXPECT_THAT(lockstep(evaluating("run", "eval.h5") + more, {.ranks = ranks}), succeeds());
    const io::Hdf5Reader file = open("eval.h5");
    return {contents_of(dir_ / "eval.detections.json"),
            {file.read("eval/precision"), file.read("eval/recall"), file.read("eval/hmean")}};
  }

  /// The resolved recipe.
  std::string trained_by(const std::string& config, const Words& more, const Words& said) const {
    EXPECT_THAT(
        lockstep(Words{"train", config, "--threads", "1"} + set({"eval.max_pixels=40000"}) + more),
        succeeds(said));
    return contents_of(dir_ / "out/tiny/recipe.yaml");
  }
};

TEST_F(Text, TrainsToTheSameBitsOnAnyRanksAndAcrossAResume) {
  ASSERT_THAT(train("alone"), succeeds({"hmean"}));
  for (const int ranks : {2, 3, 4}) {
    ASSERT_THAT(train(std::to_string(ranks), {}, ranks),
                succeeds({"Synchronising the statistics"}));
    EXPECT_TRUE(identical("alone", std::to_string(ranks)));
  }
  ASSERT_THAT(train("parts", {"--stop-after", "2"}, 2), succeeds());
  ASSERT_THAT(train("parts", {}, 3), succeeds({"Resuming"}));
  EXPECT_TRUE(identical("alone", "parts"));
}

TEST_F(Text, TheShippedResNetsLearnFromRandomWeights) {
  for (const std::string recipe : {"dbnet-r18", "dbnet-r50"}) {
    ASSERT_THAT(
        lockstep(
            Words{"train", "text/" + recipe, "--data", "data", "--out", recipe, "--threads", "1"} +
            set({"model.weights=none", "model.width=4", "model.fpn_channels=16", "batch=4",
                 "lanes=1", "steps=600", "eval_every=0", "image.size=[64, 64]",
                 "augment.crop=window", "augment.scale=[0.5, 1.2]", "eval.short_side=0",
                 "eval.max_pixels=40000"})),
        succeeds());
    EXPECT_GT(open(recipe + "/results.h5").read_array<double>("eval/hmean").back(), 0.4) << recipe;
  }
}

TEST_F(Text, ARunKeepsTheLossThatItsStartingWeightsDecided) {
  std::string recipe = kTextRecipe;
  const std::string line = "loss.probability.kind: mined";
  dir_.write("recipe.yaml", recipe.erase(recipe.find(line), line.size()));
  ASSERT_THAT(train("first", set({"steps=1"})), succeeds());
  ASSERT_THAT(train("run", set({"model.weights=first"}) + Words{"--stop-after", "1"}), succeeds());
  ASSERT_THAT(train("run", {"--accept-changes"}), succeeds({"model.weights"}));
  EXPECT_THAT(contents_of(dir_ / "first/recipe.yaml"), HasSubstr("kind: dice"));
  EXPECT_THAT(contents_of(dir_ / "run/recipe.yaml"), HasSubstr("kind: mined"));
}

TEST_F(Text, LearnsAndEvaluatesAlikeOnAnyRanksAndInAnyBatches) {
  ASSERT_THAT(train("run", set({"steps=150", "eval_every=0", "lanes=1", "augment.crop=window",
                                "augment.scale=[0.5, 1.2]", "schedule.kind=cosine",
                                "loss.probability.kind=dice"})),
              succeeds());
  const auto alone = evaluated({});
  EXPECT_GT(alone.second.back().to_floats()[0], 0.4);
  EXPECT_EQ(nlohmann::json::parse(alone.first).size(), 7);
  for (const int ranks : {2, 3, 8}) EXPECT_EQ(evaluated({}, ranks), alone) << ranks << " ranks";

  const Words one_size = set({"eval.size=[64, 96]", "output.shape=polygons"});
  const auto together = evaluated(one_size);
  EXPECT_THAT(together.first, HasSubstr("score"));
  EXPECT_EQ(evaluated(one_size + set({"eval.batch=1"})), together);
  EXPECT_EQ(evaluated(one_size + set({"eval.batch=3"}), 2), together);
}

TEST_F(Text, ShrinksAScanToTheCapAndSaysSo) {
  write_split("val", {{64, 64}, {7000, 5000}});
  const std::string note = "eval.max_pixels: 1 of 2. The first is 1.pgm, from 5000x7000 to 160x224";
  ASSERT_THAT(train("run", set({"steps=1"})), succeeds({note}));
  EXPECT_THAT(lockstep(evaluating("run", "eval.h5")), succeeds({note}));
}

TEST_F(Text, RefusesWhatCannotWork) {
  EXPECT_THAT(train("run", set({"image.size=[64, 70]"})), fails_with(2, {"image.size", "Try 96"}));
  EXPECT_THAT(train("run", set({"eval.size=[256, 256]"})), fails_with(2, {"eval.max_pixels"}));
  dir_.write("data/val.txt", R"(val/0.pgm [{"points": [0,0,9,0,9,9], "transcription": "###"}])");
  EXPECT_THAT(train("run", {"--skip-bad"}), fails_with(2, {"'val'", "legible text"}));
}

TEST_F(Text, ReadsAPythonConfigWithoutExecutingIt) {
  dir_.write("cfg.py", kPython);
  const std::string recipe =
      trained_by("cfg.py", set({"loss.beta=7"}),
                 {"were not executed: 7.", "train_options.device has no effect"});
  EXPECT_FALSE(std::filesystem::exists(dir_ / "executed"));
  for (const char* part :
       {"mobilenet_v3_large", "lr: 0.004", "size: [64, 96]", "rotate: [-5, 5]", "flip: 0\n",
        "kind: dice", "weight: 7", "form: successive", "threshold: [0.3, 0.8]"}) {
    EXPECT_THAT(recipe, HasSubstr(part));
  }
  for (const auto& [line, said] : {std::pair{"config.SEED = os.getpid()", "never executed"},
                                   {"config.SEED = 3 * 4", "never executed"},
                                   {"if side: config.SEED = 1", "never executed"},
                                   {"config.loss.alpah = 1", "loss.alpha"},
                                   {"config.model.neck.type = 'ASF'", "not supported"}}) {
    dir_.write("cfg.py", std::string(kPython) + line);
    EXPECT_THAT(lockstep({"plan", "cfg.py"}), fails_with(2, {"cfg.py:27", said}));
  }
}

TEST_F(Text, AConfigsMissingWeightsStopTrainingButNotPlanning) {
  dir_.write("cfg.py", std::string(kPython) + "config.model.backbone.pretrained = True");
  dir_.write("db.yml", kYaml);
  EXPECT_THAT(lockstep({"train", "cfg.py"}),
              fails_with(2, {"weights/MobileNetV3_large_x0_1.pth", "--set model.weights"}));
  EXPECT_THAT(lockstep(Words{"train", "db.yml"} + set({"Global.pretrained_model=absent"})),
              fails_with(2, {"no file absent", "--set model.weights"}));
  EXPECT_THAT(lockstep(Words{"plan", "cfg.py", "--threads", "1"} + set({"eval.max_pixels=40000"})),
              succeeds({"which training would need"}));
}

TEST_F(Text, ReadsAYamlConfig) {
  dir_.write("db.yml", kYaml);
  const std::string recipe =
      trained_by("db.yml", set({"model.width=4"}), {"Global.use_gpu has no effect"});
  for (const char* part :
       {"resnet18_vd", "deformable: true", "channels: bgr", "negative_ratio: 2",
        "threshold_first: true", "form: successive", "shape: polygons", "size: [64, 96]"}) {
    EXPECT_THAT(recipe, HasSubstr(part));
  }
  dir_.write("db.yml", std::string(kYaml) + "      - CopyPaste:\n");
  EXPECT_THAT(lockstep({"plan", "db.yml"}), fails_with(2, {"db.yml:29", "CopyPaste"}));
  dir_.write("db.yml", kYaml);
  for (const std::string last : {"IaaAugment", "MakeBorderMap"}) {
    const std::string list = "[{EastRandomCropData: {}}, {MakeBorderMap: {}}, {" + last + ": {}}]";
    EXPECT_THAT(lockstep(Words{"plan", "db.yml"} + set({"Train.dataset.transforms=" + list})),
                fails_with(2, {last + " cannot follow"}));
  }
}

}  // namespace
}  // namespace lockstep::testing
