#include "lockstep/run/recipe/recipe.hpp"

#include "cli/workspace.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;

constexpr const char* kThinPpYolo = R"(task: detect
batch: 4
steps: 2
image: {size: [32, 64]}
augment: {transforms: [flip]}
model:
  backbone: resnet18
  weights: none
  width: 0.0625
  strides: [16, 8]
  neck: {width: 0.0625, pairs: 0}
)";

constexpr const char* kBuiltInDarknet = R"(task: detect
batch: 4
steps: 2
image: {size: [32, 64]}
model: {backbone: yolo-fastest}
)";

/// The training images are 64 x 48, with six sizes of boxes among them.
class FittedAnchors : public Workspace {
 protected:
  FittedAnchors() : Workspace("classify") {
    dir_.write("ppyolo.yaml", kThinPpYolo);
    dir_.write("darknet.yaml", kBuiltInDarknet);
    write_yolo(dir_ / "other", {.train = 6, .val = 2});
    write_yolo(dir_ / "six", {.train = 6, .val = 2});
    for (int image = 1; image <= 6; ++image) {
      dir_.write(fmt::format("six/labels/train/{:04}.txt", image),
                 fmt::format("0 0.5 0.5 {0} {0}\n", (7 - image) / 8.0));
    }
  }

  Outcome train_on(const std::string& recipe, const std::string& data, const std::string& out,
                   const Words& more = {}, int ranks = 0) const {
    return lockstep(Words{"train", recipe, "--data", data, "--out", out, "--threads", "1"} + more,
                    {.ranks = ranks});
  }

  std::vector<double> anchors_in(const std::string& run) const {
    return run::parse_recipe(contents_of(dir_ / run / "recipe.yaml"), run).numbers("model.anchors");
  }

  std::string detections_of(const std::string& model, const Words& more = {}) const {
    const Words options{"--data", "other", "--out", "e.h5", "--threads", "1"};
    EXPECT_THAT(lockstep(Words{"eval", model} + options + set({"nms.min_score=0"}) + more),
                succeeds());
    std::string found = contents_of(dir_ / "e.detections.json");
    EXPECT_THAT(found, ::testing::HasSubstr("bbox"));
    for (const char* file : {"e.h5", "e.detections.json"}) std::filesystem::remove(dir_ / file);
    return found;
  }
};

class AnchorsOfFamily : public FittedAnchors, public ::testing::WithParamInterface<const char*> {};

TEST_P(AnchorsOfFamily, AreFittedOnceAndThenFollowTheWeights) {
  const std::string recipe = GetParam();
  ASSERT_THAT(train_on(recipe, "six", "one"), succeeds({"fitted to 6 training boxes at 32x64"}));
  EXPECT_THAT(anchors_in("one"), ElementsAre(8, 4, 16, 8, 24, 12, 32, 16, 40, 20, 48, 24));

  ASSERT_THAT(train_on(recipe, "six", "resumed", {"--stop-after", "1"}, 2), succeeds());
  ASSERT_THAT(train_on(recipe, "six", "resumed"), succeeds());
  EXPECT_TRUE(identical("one", "resumed"));
  ASSERT_THAT(train_on(recipe, "other", "resumed", set({"steps=3"}) + Words{"--accept-changes"}),
              succeeds());
  EXPECT_EQ(anchors_in("resumed"), anchors_in("one"));

  ASSERT_THAT(lockstep({"export", "one", "--out", "one.safetensors"}), succeeds());
  const Words exported = set({"model.weights=one.safetensors"});
  EXPECT_EQ(detections_of(recipe, exported), detections_of("one"));
  ASSERT_THAT(train_on(recipe, "other", "tuned", exported), succeeds({"was trained with: [8, 4,"}));
  EXPECT_EQ(anchors_in("tuned"), anchors_in("one"));
}

INSTANTIATE_TEST_SUITE_P(Detectors, AnchorsOfFamily,
                         ::testing::Values("ppyolo.yaml", "darknet.yaml"));

TEST_F(FittedAnchors, FollowTheLetterboxAndSpareAnAnchorThatNoLevelUses) {
  const Words more = set(
      {"image.letterbox=true", "image.size=[48,128]", "steps=1", "model.masks=[2,3,4,5,6,7,8,8]"});
  ASSERT_THAT(train_on("ppyolo.yaml", "six", "many", more), succeeds({"too few sizes to fit 7"}));
  EXPECT_EQ(anchors_in("many").front(), 10);
  ASSERT_THAT(train_on("ppyolo.yaml", "six", "run", more + set({"model.masks=[6,7,8,3,4,5]"})),
              succeeds());
  EXPECT_THAT(anchors_in("run"), ElementsAre(0.01, 0.01, 0.01, 0.01, 0.01, 0.01, 8, 6, 16, 12, 24,
                                             18, 32, 24, 40, 30, 48, 36));
}

TEST_F(FittedAnchors, OfTheRecipeAreKept) {
  ASSERT_THAT(train_on("ppyolo.yaml", "six", "run", set({"model.anchors=[5,6,7,8]"})), succeeds());
  EXPECT_THAT(anchors_in("run"), ElementsAre(5, 6, 7, 8));
}

TEST_F(FittedAnchors, OfDarknetWeightsAreInTheirCfgOrElseAsPublished) {
  ASSERT_THAT(train_on("darknet.yaml", "six", "run"), succeeds());
  ASSERT_THAT(lockstep({"export", "run", "--out", "out/my.weights"}), succeeds());
  const Words weights = set({"model.weights=out/my.weights"});
  EXPECT_EQ(detections_of("darknet.yaml", weights), detections_of("run"));

  std::filesystem::remove(dir_ / "out/my.cfg");
  ASSERT_THAT(train_on("darknet.yaml", "six", "whole", weights), succeeds({"the published ones"}));
  EXPECT_EQ(anchors_in("whole").back(), 238);

  // The header, and the first layer's norm and weights.
  dir_.write("first.weights",
             contents_of(dir_ / "out/my.weights").substr(0, 20 + 4 * 8 * (4 + 27)));
  ASSERT_THAT(train_on("darknet.yaml", "six", "backbone", set({"model.weights=first.weights"})),
              succeeds({"end with layer 0"}));
  EXPECT_EQ(anchors_in("backbone"), anchors_in("run"));
}

}  // namespace
}  // namespace lockstep::testing
