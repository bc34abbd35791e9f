#include "cli/workspace.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

constexpr const char* kDetectorRecipe = R"(
task: detect
batch: 4
steps: 2
image: {size: [32, 32]}
nms: {min_score: 0}
eval: {metric: voc11}
model:
  backbone: darknet
  layers:
    - convolutional filters=8 size=3 stride=8 pad=1 batch_normalize=1 activation=leaky
    - convolutional filters=8 activation=linear
    - yolo classes=3 num=1 mask=0 anchors=12,12
)";

class Detections : public Workspace {
 protected:
  Detections() {
    std::filesystem::remove_all(dir_ / "data");
    write_coco(dir_ / "data", {.train = 35, .val = 2});
    dir_.write("recipe.yaml", kDetectorRecipe);
  }
};

TEST_F(Detections, AreTheSameOnAnyRanksEvenWithMoreRanksThanImages) {
  ASSERT_THAT(train("run"), succeeds({"AP50", "mAP", "mint"}));
  ASSERT_THAT(lockstep(evaluating("run", "val.h5"), {.ranks = 3}), succeeds());
  EXPECT_EQ(contents_of(dir_ / "val.detections.json"), contents_of(dir_ / "run/detections.json"));
  EXPECT_THAT(contents_of(dir_ / "val.detections.json"),
              ::testing::HasSubstr(R"({"image_id": 37, "category_id": 30, "bbox": [)"));

  // Three chunks.
  const Words on_train = set({"eval.split=train"});
  ASSERT_THAT(lockstep(evaluating("run", "one.h5") + on_train), succeeds());
  ASSERT_THAT(lockstep(evaluating("run", "two.h5") + on_train, {.ranks = 2}), succeeds());
  EXPECT_EQ(contents_of(dir_ / "one.detections.json"), contents_of(dir_ / "two.detections.json"));
  EXPECT_GT(open("one.h5").read_array<double>("eval/mAP").at(0), 0);
  for (const std::string& name : open("one.h5").datasets("eval")) {
    EXPECT_EQ(open("one.h5").read("eval/" + name), open("two.h5").read("eval/" + name)) << name;
  }
}

TEST_F(Detections, ReplaceOnlyThoseOfTheSameEvaluation) {
  ASSERT_THAT(train("run"), succeeds());
  dir_.write("e.detections.json", "[]");
  EXPECT_THAT(lockstep(evaluating("run", "e.h5")), fails_with(2, {"e.detections.json exists"}));
  std::filesystem::remove(dir_ / "e.detections.json");
  for (int round = 0; round < 2; ++round)
    ASSERT_THAT(lockstep(evaluating("run", "e.h5")), succeeds());
  const auto before = snapshot(".");
  ASSERT_THAT(lockstep(evaluating("run", "e.h5") + set({"nms.keep=1"})), succeeds({"earlier-1"}));
  for (const char* name : {"e.h5", "e.detections.json"}) {
    EXPECT_EQ(snapshot("earlier-1").at(name), before.at(name));
    EXPECT_NE(snapshot(".").at(name), before.at(name));
  }
}

TEST_F(Detections, AreRefusedWhereTheyCannotBeScored) {
  EXPECT_THAT(train("run", set({"eval.split=test"})), fails_with(2, {"no split 'test'"}));
  ASSERT_THAT(train("run"), succeeds());
  write_coco(dir_ / "data", {.classes = 4});
  EXPECT_THAT(lockstep(evaluating("run", "out.h5")), fails_with(2, {"other classes", "'red'"}));
  EXPECT_THAT(lockstep(evaluating("recipe.yaml", "out.h5") + set({"model.weights=run/best.h5"})),
              fails_with(2, {"other classes than the data has"}));
  write_coco(dir_ / "data", {.background_every = 1});
  EXPECT_THAT(train("empty"), fails_with(2, {"has a box"}));
}

TEST_F(Detections, CanBeTimedWithoutData) {
  EXPECT_THAT(lockstep({"bench", "recipe.yaml", "--threads", "1", "--json"}),
              succeeds({"ms_per_step"}));
}

}  // namespace
}  // namespace lockstep::testing
