#include <cmath>
#include <limits>
#include <numeric>

#include <gmock/gmock.h>

#include "lockstep/base/random.hpp"
#include "lockstep/io/image_encoding.hpp"
#include "lockstep/report/events.hpp"
#include "lockstep/report/page.hpp"

#include "report/axis.hpp"
#include "report/chart.hpp"
#include "support/temp_dir.hpp"

namespace lockstep::report {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;
using ::testing::Not;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::vector<std::string> labels(const Axis& axis) {
  std::vector<std::string> texts(axis.ticks.size());
  std::ranges::transform(axis.ticks, texts.begin(), tick_label);
  return texts;
}

Index occurrences(const std::string& text, const std::string& part) {
  Index count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

/// A run with every part, whose every name is `name`.
ReportedRun full_run(const std::string& name, Index steps, Index ranks, Index classes) {
  ReportedRun run{.name = name, .status = "failed", .scales = {0, 0.5, 1, 900}, .faults = {name}};
  store::History& history = run.history;
  history.step = run.job.steps = steps;
  history.recipe = fmt::format("batch: 8\nmodel:\n  backbone: '{}'\n", name);
  history.train.steps.resize(steps);
  std::iota(history.train.steps.begin(), history.train.steps.end(), 1);
  for (const std::string& column : {std::string("loss"), std::string("lr"), "loss_" + name}) {
    for (const Index step : history.train.steps) {
      history.train.columns[column].push_back(1 / std::sqrt(step));
    }
  }
  for (const Index step : {steps / 2, steps}) history.eval.append(step, {{name, 0.5}});
  for (Index row = 0; row < classes; ++row) {
    history.per_class[name].push_back(row == 0 ? NAN : 1 / std::sqrt(row));
    run.job.class_names.push_back(fmt::format("{}{}", name, row));
  }
  ErrorAnalysis& errors = history.errors;
  errors = {.curves = {{0, 0.5, 1}, {0.5, 1, NAN}, {1, 0.5, 0}, {0.6, 0.7, 0}},
            .best_threshold = 0.5,
            .threshold = 1,
            .worst = {0},
            .worst_files = {name}};
  for (const char* verdict : {"right", "missed", "loose"})
    errors.counts[verdict].resize(classes, 1);
  for (std::int32_t cell = 0; cell < classes * std::min<Index>(classes, 50); ++cell) {
    errors.confusion.truth.push_back(cell % static_cast<std::int32_t>(classes));
    errors.confusion.predicted.push_back(cell / static_cast<std::int32_t>(classes) - 1);
    errors.confusion.count.push_back(1 + cell % 7);
  }
  for (const char* activity : {"steps", "data", "compute", "statistics", "gradients"}) {
    run.job.timing[activity].assign(ranks, 2);
  }
  run.job.failure = run.job.stopped_by = name;
  run.job.provenance = {{name, name}, {"device", name}};
  const Picture picture{io::encode_jpeg({1, 1, {0, 0, 0}}), name};
  run.pictures = {{picture}, {picture}, 0, {picture}};
  return run;
}

TEST(Markup, TextIsEscapedAndMarkupIsNot) {
  const Html inner = html("<i>{}</i>", R"(<a b="c" d='e'>&{})");
  EXPECT_EQ(html("<b>{}{:.1f}</b>", inner, 0.5).markup,
            "<b><i>&#60;a b=&#34;c&#34; d=&#39;e&#39;&#62;&#38;{}</i>0.5</b>");
  EXPECT_EQ(escaped(std::string("Käfer\0\x1b", 8)), "Käfer\\x00\\x1b");
}

TEST(Markup, NumbersAndImages) {
  EXPECT_EQ(grouped(999) + ' ' + grouped(1000) + ' ' + grouped(-123456), "999 1,000 -123,456");
  // The vectors of RFC 4648.
  for (const auto& [file, code] : {std::pair{"", ""},
                                   {"f", "Zg=="},
                                   {"fo", "Zm8="},
                                   {"foo", "Zm9v"},
                                   {"foobar", "Zm9vYmFy"}}) {
    EXPECT_EQ(image_url(file), std::string("data:image/jpeg;base64,") + code);
  }
}

TEST(Axes, HaveRoundTicks) {
  EXPECT_THAT(labels(linear_axis(0.03, 0.87)), ElementsAre("0", "0.2", "0.4", "0.6", "0.8", "1"));
  EXPECT_THAT(labels(linear_axis(0, 3e-5)), ElementsAre("0", "1e-5", "2e-5", "3e-5"));
  EXPECT_THAT(labels(linear_axis(-0.3, 0.1)), ElementsAre("-0.3", "-0.2", "-0.1", "0", "0.1"));
  EXPECT_THAT(labels(logarithmic_axis(0.3, 7)), ElementsAre("0.2", "0.5", "1", "2", "5", "10"));
  EXPECT_THAT(labels(logarithmic_axis(0.02, 400)), ElementsAre("0.1", "1", "10", "100"));
  EXPECT_THAT(labels(counting_axis(0, 1.6e6)), ElementsAre("0", "500k", "1M", "1.5M"));
  EXPECT_THAT(labels(counting_axis(0, 2)), ElementsAre("0", "1", "2"));
  EXPECT_THAT(labels(counting_axis(0, 0)), ElementsAre("0", "1"));
}

TEST(Axes, HoldAnyRangeWithFewDistinctLabels) {
  Random random(1, 0, 0, "axes");
  for (int trial = 0; trial < 2000; ++trial) {
    const double low = std::pow(10, random.uniform(-40, 40));
    const double high = trial % 10 == 0 ? low : low * (1 + std::pow(10, random.uniform(-17, 30)));
    for (const auto& [axis, least] : {std::pair{linear_axis(low, high), low},
                                      {linear_axis(-low, high), -low},
                                      {logarithmic_axis(low, high), low}}) {
      SCOPED_TRACE(fmt::format("from {} to {}", least, high));
      const double slack = 1e-6 * (axis.logarithmic ? low : high);
      ASSERT_LE(axis.low, least + slack);
      ASSERT_GE(axis.high, high * (1 - 1e-6));
      ASSERT_LE(axis.place(least), axis.place(high));
      const std::vector<std::string> texts = labels(axis);
      ASSERT_THAT(texts.size(), AllOf(::testing::Ge(2), ::testing::Le(8)));
      ASSERT_EQ(std::ranges::adjacent_find(texts), texts.end());
    }
  }
  constexpr double kMost = std::numeric_limits<double>::max();
  EXPECT_EQ(linear_axis(-kMost, kMost).place(0), 0.5);
  EXPECT_EQ(linear_axis(0, 0).place(0), 0);
}

TEST(Downsampling, KeepsTheMeanAndTheExtremes) {
  const std::vector<Index> steps{1, 2, 3, 4, 5, 6, 7};
  const std::vector<double> values{1, 8, 3, NAN, kInfinity, NAN, 5};
  EXPECT_THAT(downsample(steps, values, 3),
              ElementsAre(FieldsAre(3, 4, 1, 8), ::testing::Field(&Point::y, IsNan()),
                          FieldsAre(7, 5, 5, 5)));
  EXPECT_EQ(downsample(steps, values, 7).size(), 7);
  EXPECT_TRUE(downsample({}, {}, 7).empty());
}

TEST(Charts, BreakTheirLinesWhereFiguresAreMissing) {
  const auto drawn = [](const std::vector<double>& values) {
    const std::vector<Index> steps{0, 1, 2, 3, 4};
    return draw({.series = {{"a", 0, downsample(steps, values, 9)}}}).markup;
  };
  EXPECT_THAT(drawn({0, 1, NAN, 0.5, -kInfinity}),
              HasSubstr(R"("M0.00,100.00 0.00,100.00 25.00,0.00 M75.00,50.00 75.00,50.00 ")"));
  EXPECT_EQ(drawn({NAN, NAN}), "");
}

TEST(Charts, AreLogarithmicOnlyForPositiveValuesFarApart) {
  const auto is_logarithmic = [](double least, double most) {
    const Series series{.points = {{1, most, least, most}}};
    return draw({.scale = Chart::Scale::logarithmic, .series = {series}}).markup.find("log") !=
           std::string::npos;
  };
  EXPECT_TRUE(is_logarithmic(0.1, 100));
  EXPECT_FALSE(is_logarithmic(0, 100));
  EXPECT_FALSE(is_logarithmic(50, 100));
}

TEST(Page, NoNameBecomesMarkup) {
  for (const Index size : {2, 40}) {
    const std::vector runs{full_run("<x y=\"z\">", 9, size, size), full_run("<x>", 9, 1, size)};
    for (const std::string& text : {page({runs.data(), 1}), page(runs)}) {
      EXPECT_THAT(text, AllOf(Not(HasSubstr("<x")), Not(HasSubstr("\"z\"")),
                              HasSubstr("&#60;x y=&#34;z&#34;&#62;1")));
    }
  }
}

TEST(Page, StaysSmallForAMillionStepsManyRanksAndManyClasses) {
  ReportedRun run = full_run("big", 1'000'000, 64, 1000);
  run.history.train.columns["loss"][777'777] = 4000;
  const std::string text = page({&run, 1});
  EXPECT_LT(text.size(), 300'000);
  EXPECT_EQ(occurrences(text, "<section"), 9);
  // The axis reaches the one step that stands out.
  EXPECT_THAT(text, AllOf(HasSubstr(">100</text>"), HasSubstr(">1M</text>"),
                          HasSubstr("All 64 ranks"), HasSubstr("big999")));
}

TEST(Page, ShowsWhateverThereIsAndNoNaN) {
  ReportedRun run = full_run("run", 9, 1, 3);
  run.history.train.columns["loss"] = {1, NAN, kInfinity, 1e300, -1e300, 0, 0, 0, NAN};
  run.history.eval.columns["run"] = {NAN, NAN};
  run.job.timing["steps"] = {0};
  run.scales = {0, 0};
  const std::vector runs{run, ReportedRun{.name = "empty"}};
  for (const std::string& text : {page(runs), page({runs.data(), 1}), page({&runs[1], 1})}) {
    EXPECT_THAT(text, Not(::testing::ContainsRegex("[^a-z](nan|inf)[^a-z]")));
  }
  EXPECT_EQ(occurrences(page({&runs[1], 1}), "<section"), 1);
}

TEST(Page, SaysAtTheTopWhatWasMissed) {
  ReportedRun run = full_run("raccoon", 9, 1, 1);
  run.history.errors = {
      .threshold = 0.4,
      .confusion = {{-1, 0, 0}, {0, -1, 0}, {1, 3, 17}},
      .counts = {{"right", {17}}, {"missed", {3}}, {"false_alarm", {1}}, {"loose", {0}}}};
  const std::string text = page({&run, 1});
  EXPECT_THAT(text.substr(0, text.find("</header>")),
              HasSubstr("At a threshold of 0.4, right: 17 of 20. Missed: 3. False alarms: 1.<"));
  EXPECT_THAT(text, ::testing::ContainsRegex(
                        "<tr><th><bdi>raccoon0</bdi><td class=\"right\"[^>]*>17<td[^>]*>3\n"
                        "<tr><th><i>none</i><td[^>]*>1<td>\n"));
}

TEST(Page, AnOverlayListsOnlyTheKeysThatDiffer) {
  std::vector runs{full_run("a", 9, 1, 3), full_run("a", 9, 1, 3)};
  EXPECT_THAT(page(runs), HasSubstr("are the same"));
  runs[1].history.recipe += "  anchors: [1, 2]\n";
  EXPECT_THAT(page(runs), AllOf(HasSubstr("<code>model.anchors"), HasSubstr("(not set)"),
                                HasSubstr("[1, 2]"), Not(HasSubstr("<code>batch"))));
}

TEST(Scales, AreThoseOfTheModelsBatchNorms) {
  const auto tensor = [](float value) { return Tensor::from_floats({1}, std::vector{value}); };
  EXPECT_THAT(batch_norm_scales({{"model/bn.weight", tensor(-2)},
                                 {"model/bn.running_var", tensor(3)},
                                 {"model/conv.weight", tensor(4)},
                                 {"optimizer/teacher.bn.weight", tensor(5)},
                                 {"optimizer/teacher.bn.running_var", tensor(6)}}),
              ElementsAre(2));
}

TEST(Events, AFileThatWentMissingIsWrittenAgainWhole) {
  const testing::TempDir dir;
  EventLog events(dir.path());
  store::History history;
  events.date(1, std::vector{10.0, 11.0});
  for (history.step = 1; history.step <= 2; ++history.step) {
    history.train.append(history.step, {{"loss", 1}});
    events.update(history);
  }
  const std::string appended = testing::contents_of(event_files(dir.path()).at(0));
  fs::remove(event_files(dir.path()).at(0));
  events.update(history);
  EXPECT_EQ(testing::contents_of(event_files(dir.path()).at(0)), appended);
  // A later job has the times from that file alone, and empties it.
  EventLog(dir.path()).update(history);
  ASSERT_EQ(event_files(dir.path()).size(), 2);
  EXPECT_EQ(testing::contents_of(event_files(dir.path()).at(0)), "");
  EXPECT_EQ(testing::contents_of(event_files(dir.path()).at(1)), appended);
}

}  // namespace
}  // namespace lockstep::report
