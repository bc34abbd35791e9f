// The keys that say how raw data is read, on data that can and that cannot honour them.

#include "cli/workspace.hpp"
#include "support/datasets.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;

Words on(const std::string& data) {
  return {"--data", data, "--threads", "1"};
}

class NamedFiles : public Workspace {
 protected:
  NamedFiles() {
    dir_.write("recipe.yaml", R"(
task: detect
batch: 4
steps: 2
image.size: [32, 32]
model.backbone: darknet
model.layers:
  - convolutional filters=8 size=8 stride=8 activation=linear
  - yolo classes=3 num=1 anchors=12,12
data: {train_annotations: day.json, train_images: train, val_annotations: night.json, val_images: val}
)");
    fs::remove_all(dir_ / "data");
    write_coco(dir_ / "data");
    fs::copy(dir_ / "data", dir_ / "plain", fs::copy_options::recursive);
    for (const fs::path& file : fs::directory_iterator(dir_ / "plain/annotations")) {
      const bool trains = file.filename().string().find("train") != std::string::npos;
      fs::copy(file, dir_ / "data" / (trains ? "day.json" : "night.json"));
    }
    EXPECT_THAT(lockstep({"pack", "plain", "--out", "shards"}), succeeds());
  }
};

TEST_F(NamedFiles, AreRefusedWhereTheyAreNotReadAndTheRemedyWorks) {
  const Words plan{"plan", "recipe.yaml"};
  const Words cleared = set({"data.train_annotations=null", "data.train_images=null",
                             "data.val_annotations=null", "data.val_images=null"});
  for (const auto& [data, reason] : {std::pair{"plain", "has no day.json"},
                                     {"shards", "holds shards"},
                                     {"data/day.json", "names its own files"}}) {
    EXPECT_THAT(lockstep(plan + on(data)),
                fails_with(2, {"recipe.yaml:", reason, "--set 'data.val_annotations=null'"}));
  }
  EXPECT_THAT(lockstep(plan + on("shards") + cleared), succeeds());
  dir_.write("plain/classes.txt", "a\nb\nc\n");
  for (const char* data : {"plain", "shards"}) {
    EXPECT_THAT(lockstep(plan + on(data) + cleared + set({"data.class_list=classes.txt"})),
                fails_with(2, {"data.class_list=null"}));
  }
}

TEST_F(NamedFiles, OfACheckpointGiveWayToOtherDataButThoseOfTheCommandLineDoNot) {
  ASSERT_THAT(train("run"), succeeds());
  for (const std::string data : {"plain", "shards"}) {
    const Words command = Words{"eval", "run", "--out", data + ".h5"} + on(data);
    ASSERT_THAT(lockstep(command), succeeds({"takes the place of"}));
    EXPECT_EQ(contents_of(dir_ / (data + ".detections.json")),
              contents_of(dir_ / "run/detections.json"));
    EXPECT_THAT(lockstep(command + set({"data.val_annotations=dusk.json"})),
                fails_with(2, {"dusk.json", "cannot be honoured"}));
  }
}

TEST_F(NamedFiles, ARunGoesOnExactlyFromTheShardsThatItBeganWith) {
  ASSERT_THAT(train("whole"), succeeds());
  ASSERT_THAT(train("run", {"--stop-after", "1"}), succeeds());
  const Words command = Words{"train", "recipe.yaml", "--out", "run"} +
                        on(open("run/results.h5").attribute<std::string>("provenance", "dataset"));
  EXPECT_THAT(lockstep(command + set({"data.val_annotations=dusk.json"})),
              fails_with(2, {"dusk.json", "cannot be honoured"}));
  ASSERT_THAT(lockstep(command), succeeds({"Resuming"}));
  EXPECT_TRUE(identical("whole", "run"));
}

class NamedDatasets : public Workspace {
 protected:
  NamedDatasets() {
    write_market(dir_ / "sets/Yard");
    write_market(dir_ / "sets/Street", {.classes = 6});
    EXPECT_THAT(lockstep({"pack", "sets", "--train", "Yard", "--out", "yard"}), succeeds());
  }
};

TEST_F(NamedDatasets, MustBeThoseThatTheShardsWerePackedFrom) {
  const Words plan{"plan", "recipe.yaml"};
  EXPECT_THAT(lockstep(plan + on("yard") + set({"data.train=[Yard]", "data.test=[Yard]"})),
              succeeds());
  for (const std::string setting :
       {"data.train=[Yard, Street]", "data.test=[Street]", "data.combine_all=true"}) {
    EXPECT_THAT(lockstep(plan + on("yard") + set({setting})),
                fails_with(2, {setting + " cannot be honoured"}));
  }
  ASSERT_THAT(lockstep({"pack", "sets", "--train", "Yard", "--test", "Street", "--combine-all",
                        "--out", "both"}),
              succeeds());
  EXPECT_THAT(lockstep(plan + on("both") + set({"data.test=[Street]", "data.combine_all=true"})),
              succeeds());
  EXPECT_THAT(lockstep({"pack", "sets/Yard", "--test", "Street", "--out", "none"}),
              fails_with(2, {"cannot choose Street"}));
}

TEST_F(NamedDatasets, DataReplacesTheOneDatasetOfAPeersConfigButNotSeveral) {
  const std::string model =
      "MODEL: {BACKBONE: {DEPTH: 18x}}\nSOLVER: {IMS_PER_BATCH: 8, MAX_EPOCH: 1}\n";
  dir_.write("one.yml", model + "DATASETS: {NAMES: [Market1501], TESTS: [Market1501]}");
  dir_.write("two.yml", model + "DATASETS: {NAMES: [Yard], TESTS: [Street]}");
  for (const char* data : {"yard", "sets/Yard"}) {
    const Words options = on(data) + set({"model.width=4"});
    EXPECT_THAT(lockstep(Words{"plan", "one.yml"} + options), succeeds({"takes the place of"}));
    EXPECT_THAT(lockstep(Words{"plan", "two.yml"} + options),
                fails_with(2, {"data.test=[Street] cannot be honoured"}));
  }
}

}  // namespace
}  // namespace lockstep::testing
