// What went wrong in an evaluation, and the threshold that a model keeps.

#include <nlohmann/json.hpp>

#include "lockstep/io/safetensors.hpp"

#include "cli/workspace.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kShapeFinder = R"(
task: detect
batch: 8
steps: 30
checkpoint_every: 20
eval_every: 15
image: {size: [32, 32]}
optimizer: {kind: adam, lr: 0.03}
model:
  backbone: darknet
  layers:
    - convolutional filters=8 size=3 stride=4 pad=1 batch_normalize=1 activation=leaky
    - convolutional filters=8 size=3 stride=2 pad=1 batch_normalize=1 activation=leaky
    - convolutional filters=8 activation=linear
    - yolo classes=3 num=1 mask=0 anchors=12,12
)";

class Errors : public Workspace {
 protected:
  Errors() : Workspace("classify") { fs::remove_all(dir_ / "data"); }

  void write_detector() const {
    dir_.write("recipe.yaml", kShapeFinder);
    write_coco(dir_ / "data", {.val = 35});
  }

  std::optional<double> number(const std::string& file, const std::string& attribute) const {
    const io::Hdf5Reader reader = open(file);
    if (!reader.has_attribute("/", attribute)) return std::nullopt;
    return reader.attribute<double>("/", attribute);
  }

  Index predictions_in(const std::string& file) const {
    const auto counts = open(file).read_array<Index>("errors/confusion/count");
    const auto predicted = open(file).read_array<Index>("errors/confusion/predicted");
    Index total = 0;
    for (std::size_t i = 0; i < counts.size(); ++i) total += predicted[i] >= 0 ? counts[i] : 0;
    return total;
  }

  /// How many things `predict` finds in val.
  Index found_by(const Words& model) const {
    EXPECT_THAT(lockstep(Words{"predict", "--out", "found", "--no-pictures", "--threads", "1"} +
                         model + Words{"data/val"}),
                succeeds());
    return open("found/predictions.h5").attribute<Index>("found", "count");
  }

  /// Leaves one.h5.
  void expect_same_on_three_ranks() const {
    ASSERT_THAT(lockstep(evaluating("run/checkpoint.h5", "one.h5")), succeeds());
    ASSERT_THAT(lockstep(evaluating("run/checkpoint.h5", "three.h5"), {.ranks = 3}), succeeds());
    const io::Hdf5Reader one = open("one.h5");
    const io::Hdf5Reader three = open("three.h5");
    const io::Hdf5Reader run = open("run/results.h5");
    ASSERT_EQ(one.datasets("errors"), three.datasets("errors"));
    ASSERT_THAT(one.datasets("errors"), ::testing::IsSupersetOf({"worst/file", "curves/f1"}));
    for (const std::string& name : one.datasets("errors")) {
      const std::string path = "errors/" + name;
      if (name == "worst/file") {
        EXPECT_EQ(one.read_strings(path), three.read_strings(path));
      } else {
        EXPECT_TRUE(one.read(path) == three.read(path) && one.read(path) == run.read(path)) << name;
      }
    }
    EXPECT_TRUE(one.read("worst/images") == three.read("worst/images"));
    EXPECT_TRUE(one.read("worst/images") == open("run/pictures.h5").read("worst/images"));
  }
};

TEST_F(Errors, ADetectorsThresholdGoesToPredictAndToExports) {
  write_detector();
  ASSERT_THAT(train("run"), succeeds({"At a threshold of"}));
  expect_same_on_three_ranks();
  const double threshold = number("run/best.h5", "threshold").value();
  EXPECT_EQ(threshold, number("run/best.h5", "eval_best_threshold"));
  const Index expected = predictions_in("run/best.h5");
  const Index usual = found_by({"run", "--min-score", "0.25"});
  ASSERT_NE(expected, usual);
  EXPECT_EQ(found_by({"run"}), expected);
  EXPECT_EQ(found_by({"run", "--set", "nms.min_score=0.001"}), usual);

  ASSERT_THAT(lockstep({"export", "run", "--out", "model.safetensors"}), succeeds());
  const std::string after =
      io::read_safetensors_metadata(dir_ / "model.safetensors")["postprocess"];
  EXPECT_EQ(nlohmann::json::parse(after).at("score_threshold"), threshold);
  EXPECT_EQ(found_by({"recipe.yaml", "--set", "model.weights=model.safetensors"}), expected);

  // Other images are judged as `predict` would treat them, and choose nothing.
  ASSERT_THAT(lockstep(evaluating("run", "train.h5") + set({"eval.split=train"})), succeeds());
  EXPECT_EQ(number("train.h5", "eval_threshold"), threshold);
  EXPECT_NE(number("train.h5", "eval_best_threshold"), threshold);
  ASSERT_THAT(lockstep({"report", "train.h5"}), succeeds());
  EXPECT_THAT(contents_of(dir_ / "train.html"), HasSubstr("The worst images</h4><p"));
}

TEST_F(Errors, NeitherTestImagesNorOtherWeightsGiveAThreshold) {
  write_detector();
  ASSERT_THAT(train("stopped", {"--stop-after", "20"}), succeeds());
  EXPECT_NE(number("stopped/best.h5", "threshold"), std::nullopt);
  EXPECT_EQ(number("stopped/checkpoint.h5", "threshold"), std::nullopt);

  fs::rename(dir_ / "data/val", dir_ / "data/test");
  fs::rename(dir_ / "data/annotations/instances_val.json",
             dir_ / "data/annotations/instances_test.json");
  ASSERT_THAT(train("run", set({"eval.split=test"})), succeeds({"At a threshold of 0.25,"}));
  EXPECT_NE(number("run/best.h5", "eval_best_threshold"), std::nullopt);
  EXPECT_EQ(number("run/best.h5", "threshold"), std::nullopt);
}

TEST_F(Errors, OfClassesAreTheSameOnAnyRanksAndACheckpointNamesNoFile) {
  write_class_folders(dir_ / "data", {.test_images = 17});
  ASSERT_THAT(train("run", set({"steps=1"})), succeeds());
  expect_same_on_three_ranks();
  EXPECT_EQ(number("run/best.h5", "threshold"), std::nullopt);
  const std::string worst = open("run/results.h5").read_strings("errors/worst/file").at(0);
  EXPECT_TRUE(fs::exists(dir_ / "data" / worst)) << worst;
  EXPECT_THAT(contents_of(dir_ / "run/report.html"), HasSubstr(worst));
  EXPECT_THAT(contents_of(dir_ / "run/best.h5"), Not(HasSubstr(worst)));
}

TEST_F(Errors, OfSeveralClassesAnImageAreTheSameOnAnyRanksAndGivePredictItsThreshold) {
  write_class_folders(dir_ / "data", {.test_images = 17});
  ASSERT_THAT(train("run", set({"steps=2", "model.multi_label=true"})), succeeds());
  expect_same_on_three_ranks();
  ASSERT_NE(found_by({"run", "--min-score", "0.5"}), predictions_in("one.h5"));
  EXPECT_EQ(found_by({"run"}), predictions_in("one.h5"));
}

}  // namespace
}  // namespace lockstep::testing
