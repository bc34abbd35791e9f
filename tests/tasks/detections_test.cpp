#include <algorithm>
#include <cmath>

#include <gmock/gmock.h>

#include "lockstep/base/random.hpp"

#include "tasks/detect/evaluation.hpp"
#include "tasks/detect/inputs.hpp"
#include "tasks/detect/keys.hpp"

namespace lockstep::tasks::detect {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatEq;

constexpr data::ImageSize kImage{100, 100};

Viewer viewer_with(const std::vector<std::string>& settings, Index classes = 1) {
  return {config::Recipe::parse(keys(), "{}", settings), classes};
}

std::vector<float> scores_kept(const std::vector<std::string>& settings,
                               const std::vector<float>& candidates, Index classes = 1) {
  std::vector<float> scores;
  for (const Detection& kept : viewer_with(settings, classes).detections(candidates, kImage)) {
    scores.push_back(kept.score);
  }
  return scores;
}

TEST(Nms, DiouSparesANeighbourThatGreedySuppresses) {
  // IoU is 1/2, and the distance term (1/32) ^ 0.6 = 1/8.
  const std::vector<float> pair{0, 0, 0.3, 0.4, 0.9, 0.1, 0, 0.4, 0.4, 0.8};
  EXPECT_THAT(scores_kept({}, pair), ElementsAre(0.9F));
  EXPECT_THAT(scores_kept({"nms.kind=diou", "nms.iou=0.38"}, pair), ElementsAre(0.9F, 0.8F));
  EXPECT_THAT(scores_kept({"nms.kind=diou", "nms.iou=0.37"}, pair), ElementsAre(0.9F));
}

TEST(Nms, ClassesAreApartAndLimitsHold) {
  const std::vector<float> rows{0, 0, 0.1, 0.1, 0.9, 0.6, 0.5, 0.5, 0.6, 0.6, 0.8, 0.001};
  EXPECT_THAT(scores_kept({}, rows, 2), ElementsAre(0.9F, 0.8F, 0.6F));
  EXPECT_THAT(scores_kept({"nms.top=1"}, rows, 2), ElementsAre(0.9F, 0.6F));
  EXPECT_THAT(scores_kept({"nms.keep=1"}, rows, 2), ElementsAre(0.9F));
}

TEST(Nms, MatrixDecaysByOverlapAndSurvivesDuplicates) {
  const std::vector<float> rows{0,   0, 0.3, 0.4, 0.9, 0, 0, 0.3, 0.4, 0.85,
                                0.1, 0, 0.4, 0.4, 0.8, 0, 0, 0.3, 0.4, 0.7};
  EXPECT_THAT(scores_kept({"nms.kind=matrix"}, rows), ElementsAre(0.9F, FloatEq(0.4F)));
}

TEST(Nms, StoppingEarlyKeepsTheBestOfTheWholeResult) {
  constexpr Index kClasses = 3;
  Random random(0, 0, 0, "candidates");
  std::vector<float> rows;
  for (int i = 0; i < 400; ++i) {
    const auto x = static_cast<float>(random.uniform(0, 0.7));
    const auto y = static_cast<float>(random.uniform(0, 0.7));
    rows.insert(rows.end(), {x, y, x + 0.2F, y + 0.3F});
    for (Index k = 0; k < kClasses; ++k) rows.push_back(static_cast<float>(random.below(50)) / 50);
  }
  for (const char* kind : {"nms.kind=greedy", "nms.kind=diou", "nms.kind=matrix"}) {
    std::vector<float> all = scores_kept({kind, "nms.keep=10000"}, rows, kClasses);
    ASSERT_GT(all.size(), 30);
    all.resize(30);
    EXPECT_EQ(scores_kept({kind, "nms.keep=30"}, rows, kClasses), all) << kind;
  }
}

TEST(Viewer, ALetterboxIsUndone) {
  const Viewer viewer = viewer_with({"image.size=[8, 8]", "image.letterbox=true"});
  std::vector<std::uint8_t> pixels(std::size_t{8} * 8 * 3);
  viewer.draw({20, 40, std::vector<std::uint8_t>(std::size_t{20} * 40 * 3, 7)}, pixels);
  std::vector<int> column(8);
  for (std::size_t row = 0; row < 8; ++row) column[row] = pixels[row * 8 * 3];
  EXPECT_THAT(column, ElementsAre(128, 128, 7, 7, 7, 7, 128, 128));
  const std::vector<float> candidate{0.25, 0.5, 0.5, 1, 0.9};
  EXPECT_EQ(rounded(viewer.detections(candidate, {20, 40}).at(0)).box, (data::Box{10, 10, 10, 10}));
}

data::Object truth(data::Box box) {
  return {.box = box, .area = box.width * box.height};
}

TEST(Scoring, CocoGivesWhatPycocotoolsGave) {
  ScoredImage image{.found = {{{0, 0, 100, 82}, 0.9F},
                              {{10, 210, 40, 40}, 0.8F},
                              {{400, 400, 20, 20}, 0.7F},
                              {{200, 0, 50, 50}, 0.6F}}};
  image.truth.objects = {truth({0, 0, 100, 100}), truth({200, 0, 50, 50}),
                         truth({0, 200, 200, 200})};
  image.truth.objects.back().crowd = true;
  const ClassFigures figures = coco_figures(std::span(&image, 1), 2);
  EXPECT_EQ(figures.size(), 12);
  for (const auto& [name, figure] : std::map<std::string, double>{{"AP", 0.634983},
                                                                  {"AP50", 0.834983},
                                                                  {"AP75", 0.834983},
                                                                  {"AP_medium", 0.85},
                                                                  {"AP_large", 0.7},
                                                                  {"AR1", 0.35},
                                                                  {"AR100", 0.85}}) {
    EXPECT_NEAR(defined_mean(figures.at(name)), figure, 1e-6) << name;
  }
  EXPECT_TRUE(std::isnan(defined_mean(figures.at("AP_small"))));
  EXPECT_TRUE(std::isnan(figures.at("AP").at(1)));
}

TEST(Scoring, VocMatchesTakenTruthsAndIgnoresDifficultOnes) {
  // In turn: exactly half, which is not enough; right; difficult; nearest to a truth that is taken,
  // though it overlaps a free one enough; right.
  ScoredImage image{.found = {{{0, 0, 10, 5}, 0.9F},
                              {{0, 0, 10, 10}, 0.8F},
                              {{50, 0, 9, 9}, 0.7F},
                              {{0.5, 0, 10, 10}, 0.6F},
                              {{2, 0, 10, 10}, 0.5F},
                              {{80, 0, 9, 9}, 0.4F}}};
  image.truth.objects = {truth({0, 0, 10, 10}), truth({2, 0, 10, 10}), truth({80, 0, 9, 9}),
                         truth({0, 80, 9, 9}), truth({50, 0, 9, 9})};
  image.truth.objects.back().difficult = true;
  const auto figure = [&](VocRule rule) {
    return voc_figures(std::span(&image, 1), 1, rule, 0.5)[0];
  };
  EXPECT_NEAR(figure(VocRule::plain_integral), (0.5 + 0.5 + 0.6) / 4, 1e-12);
  EXPECT_NEAR(figure(VocRule::integral), 3 * 0.6 / 4, 1e-12);
  EXPECT_NEAR(figure(VocRule::eleven_points), 8 * 0.6 / 11, 1e-12);
}

TEST(Truths, AreClippedFilteredAndPadded) {
  const data::Annotation annotation{
      .width = 100,
      .height = 50,
      .objects = {{.box = {0, 0, 9, 9}, .crowd = true},
                  {.box = {0, 0, 9, 9}, .dont_care = true},
                  {.box = {120, 0, 9, 9}},
                  {.label = 2, .box = {50, -10, 80, 35}, .difficult = true}}};
  NamedTensors sample;
  std::vector<std::span<std::byte>> out;
  for (const data::Field& field : sample_fields({1, 1}, 2)) {
    out.emplace_back((sample[field.name] = Tensor::zeros(field.dtype, field.shape)).bytes);
  }
  write_truths(truths_of(annotation), out);
  EXPECT_THAT(sample["boxes"].to_floats(), ElementsAre(0.75, 0.25, 0.5, 0.5, 0, 0, 0, 0));
  EXPECT_THAT(sample["labels"].to_floats(), ElementsAre(2, -1));
  EXPECT_THAT(sample["weights"].to_floats(), ElementsAre(1, 0));
}

}  // namespace
}  // namespace lockstep::tasks::detect
