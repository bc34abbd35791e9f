#include <cmath>

#include <gmock/gmock.h>

#include "lockstep/base/random.hpp"

#include "tasks/detect/evaluation.hpp"
#include "tasks/text/metric.hpp"

namespace lockstep::tasks::analysis {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::Optional;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;
using enum Verdict;

constexpr Index kNeither = Comparison::kNeither;

data::Object square_at(double left, std::int32_t label = 0) {
  return {.label = label, .box = {left, 0, 10, 10}};
}

PredictedItem found_at(float left, float score, std::int32_t label = 0) {
  return {label, score, {left, 0, left + 10, 10}};
}

/// An object and a prediction for each verdict, and some that count for nothing.
Comparison every_verdict() {
  data::Annotation image{.file = "a.png",
                         .objects = {square_at(0), square_at(20, 1), square_at(40), square_at(60),
                                     square_at(80), square_at(100)}};
  image.objects[4].difficult = true;
  image.objects[5].crowd = true;
  return detect::compare_boxes(
      image, {found_at(1, 0.9F), found_at(0, 0.8F), found_at(20, 0.7F), found_at(45, 0.6F),
              found_at(200, 0.5F, 1), found_at(80, 0.5F), found_at(100, 0.5F), found_at(101, 0.5F),
              found_at(60, 0.1F)});
}

TEST(Verdicts, CountEachObjectAndEachPredictionOnce) {
  const Comparison image = every_verdict();
  EXPECT_THAT(
      image.judge(0.5F),
      UnorderedElementsAre(FieldsAre(right, 0, 0), FieldsAre(duplicate, kNeither, 1),
                           FieldsAre(wrong_class, 1, 2), FieldsAre(loose, 2, 3),
                           FieldsAre(false_alarm, kNeither, 4), FieldsAre(missed, 3, kNeither)));
  EXPECT_THAT(image.judge(0.1F), ::testing::Contains(FieldsAre(right, 3, 8)));

  Ledger ledger(2, {right, missed, false_alarm, wrong_class, loose, duplicate});
  EXPECT_EQ(image.add_to(ledger, 0.5F), 5);
  ErrorAnalysis errors;
  ledger.write(errors);
  EXPECT_THAT(
      errors.counts,
      ElementsAre(Pair("duplicate", ElementsAre(1, 0)), Pair("false_alarm", ElementsAre(0, 1)),
                  Pair("loose", ElementsAre(1, 0)), Pair("missed", ElementsAre(1, 0)),
                  Pair("right", ElementsAre(1, 0)), Pair("wrong_class", ElementsAre(0, 1))));
  EXPECT_THAT(errors.confusion, FieldsAre(ElementsAre(-1, -1, 0, 0, 1), ElementsAre(0, 1, -1, 0, 0),
                                          ElementsAre(2, 1, 2, 1, 1)));
}

TEST(Verdicts, ADuplicateIsNoLooseBoxOfANeighbour) {
  const Comparison image = detect::compare_boxes({.objects = {square_at(0), square_at(7)}},
                                                 {found_at(0, 0.9F), found_at(1, 0.8F)});
  EXPECT_THAT(image.judge(0), ElementsAre(FieldsAre(right, 0, 0), FieldsAre(duplicate, kNeither, 1),
                                          FieldsAre(missed, 1, kNeither)));
}

TEST(Verdicts, AWordNeedsMoreThanHalfAndGoesToTheBestDetection) {
  const auto strip = [](double left, double right) {
    return std::vector<data::Point>{{left, 0}, {right, 0}, {right, 10}, {left, 10}};
  };
  const data::Annotation page{.objects = {{.polygon = strip(0, 10)},
                                          {.polygon = strip(20, 30)},
                                          {.dont_care = true, .polygon = strip(40, 50)}}};
  const Comparison image = text::compare_words(page, {{.score = 0.7F, .polygon = strip(0, 10)},
                                                      {.score = 0.9F, .polygon = strip(0, 9)},
                                                      {.score = 0.8F, .polygon = strip(20, 25)},
                                                      {.score = 1, .polygon = strip(40, 50)}});
  EXPECT_THAT(image.judge(0), ElementsAre(FieldsAre(right, 0, 0), FieldsAre(loose, 1, 1),
                                          FieldsAre(duplicate, kNeither, 2)));
}

TEST(Verdicts, AreDrawnTogetherAndNamedInTheCaption) {
  const io::Image black{100, 250, std::vector<std::uint8_t>(100 * 250 * io::kChannels)};
  const Picture picture = every_verdict().draw(pictures::scene_of(black, 512), 0.5, {"a", "b"});
  EXPECT_EQ(picture.caption,
            "a.png: 1 right, 1 missed, 1 false alarm, 1 wrong class, 1 loose, 1 duplicate");
  // The lower edges of the missed object and of the false alarm, enlarged 2.048 times.
  const auto colour_at = [&](Index x) {
    return std::span(picture.image.pixels).subspan((20 * 512 + x) * io::kChannels, io::kChannels);
  };
  EXPECT_THAT(colour_at(133), ElementsAre(255, 200, 0));
  EXPECT_THAT(colour_at(420), ElementsAre(235, 45, 60));
}

TEST(Thresholds, LieMidwayInTheGapWithTheBestF1) {
  const auto best = [](const Claims& claims) { return Sweep(claims).best_threshold(); };
  EXPECT_THAT(best({{{0.9F, true}, {0.7F, true}, {0.1F, false}}, 2}), Optional(0.4));
  EXPECT_THAT(best({{{0.9F, true}}, 1, 0.7}), Optional(0.8)) << "above the floor";
  EXPECT_THAT(best({{{0.9F, true}, {0.5F, true}, {0.5F, false}, {0.5F, false}}, 2}), Optional(0.7))
      << "equal scores pass together, and of equal F1s the strictest counts";
  EXPECT_EQ(best({{{0.9F, false}}, 1}), std::nullopt);
  EXPECT_EQ(best({}), std::nullopt);
}

TEST(Thresholds, PartAnyTwoScores) {
  Random random(0, 0, 0, "thresholds");
  for (int trial = 0; trial < 2000; ++trial) {
    const auto low = static_cast<float>(std::pow(10, random.uniform(-30, 0)));
    const float high = std::nextafter(
        static_cast<float>(low * (1 + std::pow(10, random.uniform(-9, 1)))), INFINITY);
    const auto threshold =
        static_cast<float>(Sweep({{{high, true}, {low, false}}, 1}).best_threshold().value());
    ASSERT_GT(threshold, low);
    ASSERT_LE(threshold, high);
  }
}

}  // namespace
}  // namespace lockstep::tasks::analysis
