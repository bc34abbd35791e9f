// Which weights a command takes, what their classes mean, and what resuming holds a run to.

#include <algorithm>
#include <set>

#include <nlohmann/json.hpp>

#include "lockstep/store/checkpoint.hpp"

#include "cli/workspace.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using ::testing::DoubleNear;
using ::testing::Pointwise;

class Models : public Workspace {
 protected:
  Models() : Workspace("classify") {}

  std::string fingerprint_of(const std::string& file) const {
    return open(file).attribute<std::string>("/", "fingerprint");
  }
  std::vector<float> row_of(const std::string& file, const std::string& tensor, Index row) const {
    const Tensor whole = open(file).read(tensor);
    const std::vector<float> values = whole.to_floats();
    const Index width = std::ssize(values) / whole.shape[0];
    return {values.begin() + row * width, values.begin() + (row + 1) * width};
  }
  /// Removes the class if `to` is empty.
  void rename_class(const std::string& from, const std::string& to) const {
    for (const fs::path& split : {dir_ / "data/train", dir_ / "data/val"}) {
      if (!to.empty()) fs::rename(split / from, split / to);
      fs::remove_all(split / from);
    }
  }
};

TEST_F(Models, ARunMeansItsBestCheckpointOrElseItsLast) {
  // The last two steps ruin the model.
  const Words options = set({"steps=22", "eval_every=20", "schedule.kind=step",
                             "schedule.milestone_steps=[20]", "schedule.gamma=1000"});
  ASSERT_THAT(train("run", options + Words{"--stop-after", "3"}),
              succeeds({"Last: step 3  in run/checkpoint.h5, which run means"}));
  EXPECT_THAT(lockstep(evaluating("run", "early.h5")),
              succeeds({"last checkpoint", fingerprint_of("run/checkpoint.h5")}));

  ASSERT_THAT(train("run", options), succeeds({"Best: step 20  top1 ", "best.h5, which run means",
                                               "Last: step 22  top1"}));
  const std::string best = fingerprint_of("run/best.h5");
  const std::string last = fingerprint_of("run/checkpoint.h5");
  ASSERT_NE(best, last);
  EXPECT_THAT(lockstep({"status", "run"}), succeeds({best, last}));
  const json status = json::parse(lockstep({"status", "run", "--json"}).out);
  EXPECT_EQ(status.at("best_step"), 20);
  EXPECT_GT(status.at("best_eval").at("top1"), status.at("eval").at("top1"));

  const std::string said = "best checkpoint, run/best.h5: step 20";
  EXPECT_THAT(lockstep(evaluating("run", "best.h5")), succeeds({said, best}));
  EXPECT_THAT(lockstep(evaluating("run/checkpoint.h5", "last.h5")), succeeds({last}));
  EXPECT_THAT(lockstep(evaluating("recipe.yaml", "weights.h5") + set({"model.weights=run"})),
              succeeds({"best checkpoint", best}));
  ASSERT_THAT(lockstep({"export", "run", "--out", "m.onnx"}), succeeds({said}));
  EXPECT_THAT(contents_of(dir_ / "m.onnx"), ::testing::HasSubstr(best));
  ASSERT_THAT(lockstep({"predict", "run", "data/val/class00", "--out", "out"}), succeeds({said}));
  EXPECT_EQ(json::parse(contents_of(dir_ / "out/predictions.json")).at("fingerprint"), best);
}

TEST_F(Models, AFailedRunGivesOnlyASoundCheckpoint) {
  ASSERT_THAT(train("run", set({"steps=1", "optimizer.lr=1e12"})), fails_with(1, {"not finite"}));
  for (const char* model : {"run", "run/checkpoint.h5"}) {
    EXPECT_THAT(lockstep({"export", model, "--out", "m.onnx"}), fails_with(2, {"not sound"}));
  }
  EXPECT_THAT(train("next", set({"model.weights=run"})), fails_with(2, {"not sound"}));

  // This one's checkpoint is from before the trouble.
  ASSERT_THAT(train("late", set({"checkpoint_every=4", "eval_every=0", "schedule.kind=step",
                                 "schedule.milestone_steps=[5]", "schedule.gamma=1e40"})),
              fails_with(1, {"not finite"}));
  EXPECT_THAT(lockstep({"export", "late", "--out", "m.onnx"}), succeeds({"step 4"}));
}

TEST_F(Models, ClassesThatTheDataLacksStillCompete) {
  ASSERT_THAT(train("run", set({"steps=30", "eval_every=0"})), succeeds());
  ASSERT_THAT(lockstep({"export", "run", "--out", "m.safetensors"}), succeeds());
  ASSERT_EQ(open("run/results.h5").read_array<double>("eval/top1").back(), 1);
  // Two classes are left, and half of one's images are really of a third.
  for (const std::string folder :
       {"train/class05", "train/class06", "val/class05", "val/class06"}) {
    fs::create_directories(dir_ / "few" / folder);
    fs::copy(dir_ / "data" / folder, dir_ / "few" / folder);
  }
  for (const fs::path& image : fs::directory_iterator(dir_ / "data/val/class00")) {
    fs::copy(image, dir_ / "few/val/class05" / ("other" + image.filename().string()));
  }
  for (const Words& model : {Words{"run"}, Words{"recipe.yaml", "model.weights=m.safetensors"}}) {
    ASSERT_THAT(lockstep(Words{"eval"} + model + Words{"--data", "few", "--out", "few.h5"}),
                succeeds({"by name"}));
    EXPECT_EQ(open("few.h5").read_array<double>("per_class/top1"), (std::vector{0.5, 1.0}));
  }
}

TEST_F(Models, ANewClassGetsANewRowInFineTuningAndIsOtherwiseRefused) {
  ASSERT_THAT(train("run"), succeeds());
  ASSERT_THAT(lockstep({"export", "run", "--out", "m.safetensors"}), succeeds());
  rename_class("class03", "zebra");
  const auto refused = fails_with(2, {"other classes", "but not 'zebra'"});
  const Words weights = set({"model.weights=m.safetensors"});
  EXPECT_THAT(lockstep(evaluating("run", "e.h5")), refused);
  EXPECT_THAT(lockstep(evaluating("recipe.yaml", "e.h5") + weights), refused);
  EXPECT_THAT(
      lockstep(Words{"predict", "recipe.yaml", "data", "--data", "data", "--out", "out"} + weights),
      refused);
  EXPECT_THAT(train("run", {"--accept-changes"}), refused);

  const Words still = set({"steps=1", "optimizer.lr=0"});
  ASSERT_THAT(train("fresh", still), succeeds());
  ASSERT_THAT(train("tuned", still + weights, 2), succeeds({"7 of the 8", "New: 'zebra'"}));
  for (const char* tensor : {"model/fc.weight", "model/fc.bias"}) {
    for (Index row = 0; row < 7; ++row) {
      EXPECT_EQ(row_of("tuned/checkpoint.h5", tensor, row),
                row_of("run/best.h5", tensor, row < 3 ? row : row + 1));
    }
    EXPECT_EQ(row_of("tuned/checkpoint.h5", tensor, 7), row_of("fresh/checkpoint.h5", tensor, 7));
  }
}

TEST_F(Models, ARunGoesOnWithoutAClassThatWasRemoved) {
  const Words options = set({"ema.decay=0.9"}) + Words{"--stop-after", "4"};
  ASSERT_THAT(train("run", options), succeeds());
  fs::copy(dir_ / "run/checkpoint.h5", dir_ / "before.h5");
  rename_class("class00", "");
  ASSERT_THAT(train("run", options + Words{"--accept-changes"}), succeeds({"by name"}));
  Words heads = open("before.h5").datasets();
  std::erase_if(heads, [](const std::string& name) { return !name.ends_with("/fc.weight"); });
  ASSERT_EQ(heads.size(), 4) << "the average, the model in training, and Adam's two moments";
  for (const std::string& head : heads) {
    EXPECT_EQ(row_of("run/checkpoint.h5", head, 6), row_of("before.h5", head, 7)) << head;
  }
}

TEST_F(Models, StartingWeightsAreKnownByTheirContent) {
  for (const std::string seed : {"1", "2"}) {
    ASSERT_THAT(train("from" + seed, set({"steps=1", "seed=" + seed})), succeeds());
  }
  fs::copy(dir_ / "from1/best.h5", dir_ / "start.h5");
  const Words start = set({"model.weights=start.h5"});
  ASSERT_THAT(train("whole", start), succeeds());
  ASSERT_THAT(train("run", start + Words{"--stop-after", "2"}), succeeds());

  const Words accept{"--accept-changes"};
  EXPECT_THAT(train("run", set({"model.weights=from2"}) + accept),
              fails_with(2, {"is not the run's own", "would not load"}));
  EXPECT_THAT(train("run", set({"model.weights=absent.h5"}) + accept),
              fails_with(2, {"absent.h5"}));
  fs::rename(dir_ / "start.h5", dir_ / "moved.h5");
  fs::copy(dir_ / "from2/best.h5", dir_ / "start.h5");
  EXPECT_THAT(train("run", start + accept), fails_with(2, {"holds other weights"}));

  fs::remove(dir_ / "start.h5");
  ASSERT_THAT(train("run", start + Words{"--stop-after", "4"}), succeeds());
  fs::copy(dir_ / "run", dir_ / "lost");
  ASSERT_THAT(train("run", set({"model.weights=moved.h5"})), succeeds({"Resuming after step 4"}));
  EXPECT_TRUE(identical("whole", "run"));
  EXPECT_TRUE(result<bool>("run", "exact"));
  EXPECT_THAT(contents_of(dir_ / "run/recipe.yaml"), ::testing::HasSubstr("moved.h5"));

  ASSERT_THAT(train("lost", set({"model.weights=none"}) + accept), succeeds());
  EXPECT_TRUE(identical("whole", "lost"));
  EXPECT_THAT(train("from1", set({"steps=2", "seed=1", "model.weights=moved.h5"}) + accept),
              fails_with(2, {"is new to the run"}));
}

TEST_F(Models, SettingsWithoutEffectAreRefusedOrNamed) {
  EXPECT_THAT(train("run", set({"schedule.milestones=[1]"})),
              fails_with(2, {"schedule.kind is cosine", "'schedule.milestones=[]'"}));
  EXPECT_THAT(train("run", set({"optimizer.momentum=0.5"})),
              fails_with(2, {"unless optimizer.kind is sgd or lars"}));
  EXPECT_FALSE(fs::exists(dir_ / "run"));
  dir_.write("recipe.yaml", contents_of(dir_ / "recipe.yaml") + "swa.period: 3\n");
  EXPECT_THAT(train("run", set({"steps=1"})), succeeds({"swa.period has no effect unless"}));
  EXPECT_THAT(lockstep(evaluating("run", "e.h5") + set({"ema.decay=0", "steps=2", "batch=4"})),
              fails_with(2, {"no effect here: steps, ema.decay."}));
  EXPECT_THAT(lockstep(Words{"predict", "run", "data", "--out", "out"} + set({"augment.flip=0"})),
              fails_with(2, {"no effect here: augment.flip."}));
}

TEST_F(Models, SettingsThatTheRunEndsBeforeAreRefusedFromTheCommandLine) {
  for (const Words& late : {Words{"ema.start=11", "ema.decay=0.9"}, Words{"swa.start=10"},
                            Words{"schedule.milestone_steps=[10]", "schedule.kind=step"},
                            Words{"schedule.milestones=[99]", "schedule.kind=step"}}) {
    const std::string key = late[0].substr(0, late[0].find('='));
    EXPECT_THAT(train("run", set(late)), fails_with(2, {key + " has no effect"}));
  }
  EXPECT_THAT(train("run", set({"schedule.kind=step"})), fails_with(2, {"without milestones"}));
  dir_.write("recipe.yaml", contents_of(dir_ / "recipe.yaml") +
                                "ema: {decay: 0.9, start: 5}\nschedule.milestone_steps: [5]\n");
  EXPECT_THAT(train("run", set({"steps=2", "schedule.kind=step"})),
              succeeds({"never drops", "EMA averages nothing"}));
}

TEST_F(Models, TheBestModelOutlivesEveryChangeOfData) {
  const auto resume = [&](const std::string& steps) {
    return train("run", set({"eval_every=20", "schedule.kind=step", "schedule.milestone_steps=[20]",
                             "schedule.gamma=1000", "steps=" + steps}) +
                            Words{"--accept-changes"});
  };
  // All steps after the twentieth ruin the model.
  ASSERT_THAT(resume("21"), succeeds({"Best: step 20"}));
  const std::string best = contents_of(dir_ / "run/best.h5");
  fs::remove(dir_ / "data/train/class00/0000.ppm");
  ASSERT_THAT(resume("22"), succeeds({"Best: step 20"}));
  EXPECT_FALSE(fs::exists(dir_ / "run/best-step-20.h5"));

  // The same images, with one label changed.
  const fs::path image = *fs::directory_iterator(dir_ / "data/val/class00");
  fs::rename(image, dir_ / "data/val/class01/moved.ppm");
  ASSERT_THAT(resume("22"), succeeds({"kept as run/best-step-20.h5", "Best: step 22"}));
  fs::remove(dir_ / "data/val/class01/moved.ppm");
  ASSERT_THAT(resume("22"), succeeds({"kept as run/best-step-22.h5"}));
  ASSERT_THAT(train("run", Words{"--restart", "--stop-after", "1"}),
              succeeds({"again without --stop-after and --restart."}));
  EXPECT_TRUE(contents_of(dir_ / "run/earlier-1/best-step-20.h5") == best);
}

TEST_F(Models, ARunDoesNotStartFromWeightsThatItWouldReplace) {
  ASSERT_THAT(train("run", set({"steps=1"})), succeeds());
  const auto before = snapshot("run");
  for (const std::string own : {"run", "run/", "./run/best.h5", "run/checkpoint.h5"}) {
    EXPECT_THAT(train("run", set({"model.weights=" + own}) + Words{"--restart"}),
                fails_with(2, {"belongs to the run", "another --out"}));
  }
  EXPECT_EQ(snapshot("run"), before);
  fs::copy(dir_ / "run/best.h5", dir_ / "run/start.h5");
  const Words copy = set({"model.weights=run/start.h5"});
  ASSERT_THAT(train("run", copy + Words{"--restart", "--stop-after", "1"}), succeeds());
  EXPECT_THAT(train("run", copy), succeeds({"Resuming after step 1"}));
}

TEST_F(Models, NamedClassesAreNotScoredOnNumberedOnes) {
  ASSERT_THAT(train("run", set({"steps=1"})), succeeds());
  ASSERT_THAT(lockstep({"export", "run", "--out", "m.safetensors"}), succeeds());
  for (int i = 0; i < 8; ++i) rename_class(fmt::format("class0{}", i), std::to_string(7 - i));
  const auto refused = fails_with(2, {"only numbers", "Name the data's classes"});
  EXPECT_THAT(lockstep(evaluating("run", "e.h5")), refused);
  for (const std::string source : {"run", "m.safetensors"}) {
    EXPECT_THAT(lockstep(evaluating("recipe.yaml", "e.h5") + set({"model.weights=" + source})),
                refused);
  }
  EXPECT_THAT(train("tuned", set({"steps=1", "model.weights=run"})), succeeds());
}

TEST_F(Models, AGpusRunGoesOnOnTheCpuOnlyIfAskedAndItsExactCheckpointIsKept) {
  ASSERT_THAT(train("run", {"--stop-after", "6"}), succeeds());
  store::Checkpoint checkpoint = store::Checkpoint::read(dir_ / "run/checkpoint.h5");
  checkpoint.environment.platform = {{"CUDA", "12.6"}, {"device", "NVIDIA H100"}};
  checkpoint.encode().save(dir_ / "run/checkpoint.h5");
  const auto before = snapshot("run");
  EXPECT_THAT(train("run", {}, 2), fails_with(2, {"GPU (NVIDIA H100)", "--device cpu"}));
  EXPECT_EQ(snapshot("run"), before);

  ASSERT_THAT(train("run", {"--device", "cpu"}), succeeds({"not exact", "run/exact-step-6"}));
  const auto kept = snapshot("run/exact-step-6");
  for (const char* file : {"checkpoint.h5", "best.h5"}) EXPECT_EQ(kept.at(file), before.at(file));
}

TEST_F(Models, TheKeptCheckpointGoesOnExactly) {
  ASSERT_THAT(train("whole"), succeeds());
  ASSERT_THAT(train("run", {"--stop-after", "6"}), succeeds());
  ASSERT_THAT(train("run", set({"seed=1"}) + Words{"--accept-changes"}), succeeds({"not exact"}));
  ASSERT_THAT(train("run/exact-step-6"), succeeds({"Resuming after step 6"}));
  EXPECT_TRUE(identical("whole", "run/exact-step-6"));
  EXPECT_TRUE(result<bool>("run/exact-step-6", "exact"));
}

class ReidModels : public Workspace {};

TEST_F(ReidModels, WeightsAreRefusedInAnotherStructureThanTheirOwn) {
  const Words own = set({"model.stem_pool=ceil", "model.pool=max"});
  ASSERT_THAT(train("run", own + set({"steps=1"})), succeeds());
  ASSERT_THAT(lockstep({"export", "run", "--out", "m.safetensors"}), succeeds());
  for (const std::string source : {"run", "m.safetensors"}) {
    const Words command = evaluating("recipe.yaml", "e.h5") + set({"model.weights=" + source});
    EXPECT_THAT(lockstep(command),
                fails_with(2, {"--set 'model.pool=max' --set 'model.stem_pool=ceil'"}));
    EXPECT_THAT(lockstep(command + own), succeeds({result<std::string>("run", "fingerprint")}));
  }
  const Words tune = set({"steps=1", "model.weights=run"});
  EXPECT_THAT(train("tuned", tune), fails_with(2, {"Add --set 'model.stem_pool=ceil'"}));
  EXPECT_THAT(train("tuned", tune + set({"model.stem_pool=ceil"})),
              succeeds({"trained with model.pool max"}));
}

TEST_F(ReidModels, IdentitiesAreMatchedOnlyWithinOneDataset) {
  const Words tune = set({"steps=1", "model.weights=run"});
  ASSERT_THAT(train("run", set({"steps=1"})), succeeds());
  const fs::path images = dir_ / "data/bounding_box_train";
  write_image(images / "0099_c1s1_000001_00.jpg", {}, 99, 1);
  EXPECT_THAT(train("grown", tune), succeeds({"8 of the 9 keep their weights"}));
  for (const fs::path& image : fs::directory_iterator(images)) {
    if (image.filename().string().starts_with("0001")) fs::remove(image);
  }
  EXPECT_THAT(train("other", tune), succeeds({"it was for other identities"}));
}

constexpr const char* kTwoAnchors = R"(
model:
  backbone: darknet
  layers: &layers
    - convolutional filters=8 size=3 stride=8 pad=1 batch_normalize=1 activation=leaky
    - convolutional filters=16 activation=linear
    - yolo classes=3 num=2 mask=0,1 anchors=8,8,16,16
distill.layers: *layers
)";

constexpr const char* kIouAware = R"(
model: {backbone: resnet18_vd, width: 0.0625, neck.width: 0.03, neck.pairs: 0, iou_aware: 0.4}
augment.transforms: [flip]
)";

/// "data" and "turned" differ only in the order in which they list their classes.
class ClassOrder : public Workspace, public ::testing::WithParamInterface<const char*> {
 protected:
  ClassOrder() {
    dir_.write("recipe.yaml",
               std::string("task: detect\nbatch: 4\nlanes: 2\nsteps: 6\n"
                           "image.size: [64, 64]\nnms: {keep: 5, kind: greedy, min_score: 0}\n"
                           "optimizer: {kind: adam, lr: 0.003}") +
                   GetParam());
    fs::remove_all(dir_ / "data");
    write_coco(dir_ / "data");
    for (const fs::path& file :
         fs::directory_iterator(write_coco(dir_ / "turned") / "annotations")) {
      json coco = json::parse(contents_of(file));
      auto& categories = coco.at("categories").get_ref<json::array_t&>();
      std::ranges::rotate(categories, categories.begin() + 1);
      write_bytes(file, coco.dump());
    }
  }

  Outcome on_turned(const Words& arguments, int ranks = 0) const {
    return lockstep(arguments + Words{"--data", "turned", "--threads", "1"}, {.ranks = ranks});
  }
  std::multiset<json> detections(const std::string& file) const {
    return json::parse(contents_of(dir_ / file)).get<std::multiset<json>>();
  }
  std::vector<double> losses(const std::string& run) const {
    return open(run + "/results.h5").read_array<double>("train/loss");
  }
};

TEST_P(ClassOrder, ChangesNoDetectionAndNoLoss) {
  ASSERT_THAT(train("whole"), succeeds());
  const auto expected = detections("whole/detections.json");
  ASSERT_FALSE(expected.empty());
  ASSERT_THAT(on_turned({"eval", "whole", "--out", "run.h5"}, 2), succeeds({"by name"}));
  EXPECT_EQ(detections("run.detections.json"), expected);
  ASSERT_THAT(lockstep({"export", "whole", "--out", "m.safetensors"}), succeeds());
  ASSERT_THAT(on_turned({"eval", "recipe.yaml", "model.weights=m.safetensors", "--out", "file.h5"}),
              succeeds({"by name"}));
  EXPECT_EQ(detections("file.detections.json"), expected);

  ASSERT_THAT(train("parts", {"--stop-after", "3"}), succeeds());
  ASSERT_THAT(on_turned({"train", "recipe.yaml", "--out", "parts", "--accept-changes"}),
              succeeds({"by name"}));
  EXPECT_THAT(losses("parts"), Pointwise(DoubleNear(1e-4 * losses("whole")[0]), losses("whole")));
}

INSTANTIATE_TEST_SUITE_P(Detectors, ClassOrder, ::testing::Values(kTwoAnchors, kIouAware),
                         [](const auto& each) { return each.index == 0 ? "Darknet" : "PpYolo"; });

class TeachersClassOrder : public ClassOrder {};

TEST_P(TeachersClassOrder, ChangesNoLoss) {
  ASSERT_THAT(train("teacher"), succeeds());
  const Words taught =
      set({"model.weights=teacher", "distill.teacher=teacher", "distill.weight=1"});
  ASSERT_THAT(train("same", taught), succeeds());
  ASSERT_THAT(on_turned(Words{"train", "recipe.yaml", "--out", "other"} + taught), succeeds());
  const auto distilled = [&](const std::string& run) {
    return open(run + "/results.h5").read_array<double>("train/loss_distill");
  };
  EXPECT_THAT(distilled("other"), Pointwise(DoubleNear(1e-5), distilled("same")));

  ASSERT_THAT(train("teacher", set({"seed=1"}) + Words{"--restart"}), succeeds());
  EXPECT_THAT(train("same", taught + set({"model.weights=teacher/earlier-1"})),
              fails_with(2, {"distill.teacher: teacher holds other weights"}));
}

INSTANTIATE_TEST_SUITE_P(Detectors, TeachersClassOrder, ::testing::Values(kTwoAnchors),
                         [](const auto&) { return "Darknet"; });

}  // namespace
}  // namespace lockstep::testing
