#include <algorithm>
#include <cmath>
#include <numeric>

#include <gmock/gmock.h>

#include "lockstep/data/image/draw.hpp"
#include "lockstep/graph/ops.hpp"

#include "support/cuda.hpp"
#include "support/harness.hpp"
#include "support/thread_ranks.hpp"
#include "tasks/text/augmentation.hpp"
#include "tasks/text/marks.hpp"
#include "tasks/text/metric.hpp"
#include "tasks/text/ops/loss.hpp"
#include "tasks/text/sizes.hpp"
#include "tasks/text/targets.hpp"

namespace lockstep::tasks::text {
namespace {

using graph::Value;
using testing::Executor;

Polygon box(double left, double top, double right, double bottom) {
  return {{left, top}, {right, top}, {right, bottom}, {left, bottom}};
}

testing::Model text_loss_model(const LossOptions& options, const Shape& image) {
  return [=](graph::Graph& graph) {
    const Value p = testing::trainable_samples(graph, "p", image);
    const Shape shape = graph.type(p).shape;
    const Value wanted =
        activate(graph, graph.input("thresholds", {DType::f32, shape}), graph::Activation::sigmoid);
    const Maps maps{p, testing::trainable_samples(graph, "t", image),
                    graph.input("marks", {DType::u8, shape}), wanted};
    Value loss;
    for (const auto& [name, term] : db_loss(graph, maps, options)) {
      graph.output(name, term);
      loss = loss ? add(graph, loss, term) : term;
    }
    return loss;
  };
}

/// The harness marks as much text as background, so a ratio of 3 would leave nothing to choose.
std::vector<testing::Model> loss_models() {
  return {text_loss_model({.negative_ratio = 0.5, .steepness = 5}, {2, 8}),
          text_loss_model({.mining = false, .steepness = 5}, {2, 8})};
}

TEST(TextLoss, PassesTheChecksOfEveryOp) {
  for (const testing::Model& model : loss_models()) {
    testing::expect_gradients_match_finite_differences(model);
    testing::expect_same_bits_on_any_ranks(model);
  }
}

using TextLossOnCuda = testing::CudaTest;

TEST_F(TextLossOnCuda, AgreesWithTheCpu) {
  for (const testing::Model& model : loss_models()) {
    testing::expect_gpu_like_cpu(model);
    testing::expect_same_bits_on_any_ranks(model, Executor::cuda);
  }
  testing::expect_gpu_like_cpu(text_loss_model({.negative_ratio = 0.5}, {100, 104}));
}

/// Four images of more than one block of pixels. The first has no text.
class Mining : public ::testing::Test {
 protected:
  static constexpr Index kImages = 4;
  static constexpr Index kPixels = 8200;

  /// The logits take about `levels` values.
  void draw(double levels, double text) {
    Random random(1, 0, 0, "mining");
    for (Index i = 0; i < kImages * kPixels; ++i) {
      logits_[i] = static_cast<float>(std::round(random.normal() * levels / 4) * 4 / levels - 1);
      marks_[i] =
          (random.chance(0.9) ? kCaredFor : 0) + (i >= kPixels && random.chance(text) ? kText : 0);
    }
  }

  NamedTensors run(int ranks, DType dtype = DType::f32, Executor executor = Executor::cpu) const {
    // Without the other two terms' gradients, a pixel's is its weight times its error.
    const auto model = text_loss_model(
        {.probability_weight = 1, .threshold_weight = 0, .steepness = 0}, {kPixels});
    std::vector<NamedTensors> results(ranks);
    testing::on_thread_ranks(ranks, [&](int rank, comm::Transport& transport) {
      testing::Bench bench(model,
                           {.batch = kImages,
                            .lanes = kImages,
                            .ranks = ranks,
                            .dtype = dtype,
                            .executor = executor},
                           rank, &transport);
      const Range own = even_part(kImages, ranks, rank);
      const auto marks = std::span(marks_).subspan(own.begin * kPixels, own.size() * kPixels);
      bench.plan().set("marks", Tensor::from_floats({own.size(), kPixels}, marks, DType::u8));
      bench.state().write({{"model/p", Tensor::from_floats({kImages, kPixels}, logits_)}});
      bench.step();
      results[rank] = bench.results();
    });
    return results.back();
  }

  /// By sorting.
  std::vector<double> expected_weights() const {
    std::vector<float> background;
    for (std::size_t i = 0; i < marks_.size(); ++i) {
      if (marks_[i] == kCaredFor) background.push_back(logits_[i]);
    }
    std::ranges::sort(background, std::greater());
    const Index wanted =
        std::min<Index>(3 * std::ranges::count(marks_, kCaredFor + kText), std::ssize(background));
    const float cut = background.at(wanted - 1);
    const Index above = std::ranges::find(background, cut) - background.begin();
    const double share = static_cast<double>(wanted - above) /
                         static_cast<double>(std::ranges::count(background, cut));
    std::vector<double> weights(marks_.size());
    for (std::size_t i = 0; i < marks_.size(); ++i) {
      if (marks_[i] == kCaredFor && logits_[i] >= cut) weights[i] = logits_[i] == cut ? share : 1;
      if (marks_[i] == kCaredFor + kText) weights[i] = 1;
    }
    return weights;
  }

  void expect_as_by_sorting(const NamedTensors& results, double tolerance) const {
    const std::vector<double> weights = expected_weights();
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    const std::vector<float> gradient = results.at("gradient/p").to_floats();
    Index wrong = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const double error = 1 / (1 + std::exp(-logits_[i])) - (marks_[i] == kCaredFor ? 0 : 1);
      wrong += std::abs(gradient[i] * total - weights[i] * error) <= tolerance ? 0 : 1;
    }
    EXPECT_EQ(wrong, 0);
  }

  std::vector<float> logits_ = std::vector<float>(kImages * kPixels);
  std::vector<float> marks_ = logits_;
};

TEST_F(Mining, TakesWhatSortingTakesOnAnyRanks) {
  // Many ties, none, and too little background.
  for (const auto& [levels, text] : {std::pair{8.0, 0.05}, {1e9, 0.05}, {8.0, 0.9}}) {
    draw(levels, text);
    const NamedTensors alone = run(1);
    expect_as_by_sorting(alone, 1e-5);
    for (const int ranks : {2, 3, 4}) EXPECT_EQ(testing::first_difference(run(ranks), alone), "");
  }
}

class MiningOnCuda : public Mining {
  void SetUp() override { testing::need_gpu(); }
};

TEST_F(MiningOnCuda, SharesWeightAmongTiesInTheGpusTypes) {
  draw(64, 0.05);
  ASSERT_THAT(expected_weights(),
              ::testing::Contains(::testing::AllOf(::testing::Gt(0.1), ::testing::Lt(0.9))));
  for (const DType dtype : {DType::bf16, DType::f16}) {
    expect_as_by_sorting(run(2, dtype, Executor::cuda), 5e-3);
  }
}

TEST_F(Mining, TakesNothingFromABatchWithoutText) {
  draw(8, 0);
  const NamedTensors results = run(2);
  EXPECT_EQ(results.at("output/probability").to_floats()[0], 0);
  EXPECT_THAT(results.at("gradient/p").to_floats(), ::testing::Each(0));
}

struct Page {
  static constexpr Index kHeight = 60;
  static constexpr Index kWidth = 100;

  explicit Page(const std::vector<Region>& regions, const TargetOptions& options = {}) {
    draw_targets(regions, options, {{kHeight, kWidth}, marks, thresholds});
  }

  int mark(Index x, Index y) const { return marks[y * kWidth + x]; }
  float threshold(Index x, Index y) const { return thresholds[y * kWidth + x]; }
  Index count(int bit) const {
    return std::ranges::count_if(marks, [&](int mark) { return (mark & bit) != 0; });
  }

  std::vector<std::uint8_t> marks = std::vector<std::uint8_t>(kHeight * kWidth, 0xff);
  std::vector<float> thresholds = std::vector<float>(kHeight * kWidth, NAN);
};

TEST(TextTargets, FollowTheFormulas) {
  // D = 60 * 20 * 0.84 / 160 = 6.3.
  const Page page({{box(20, 20, 80, 40)}, {box(0, 50, 9, 59), true}});
  EXPECT_EQ(page.count(kText), 49 * 9);
  EXPECT_EQ(page.count(kCaredFor), Page::kHeight * Page::kWidth - 100);
  EXPECT_EQ(page.mark(50, 14), kCaredFor + kNearText);
  EXPECT_EQ(page.mark(50, 13), kCaredFor);
  EXPECT_FLOAT_EQ(page.threshold(50, 20), 0.7F);
  EXPECT_FLOAT_EQ(page.threshold(50, 17), 0.3F + 0.4F * (1 - 3 / 6.3F));
  EXPECT_FLOAT_EQ(page.threshold(83, 44), 0.3F + 0.4F * (1 - 5 / 6.3F));
  EXPECT_FLOAT_EQ(page.threshold(50, 30), 0.3F);
}

TEST(TextTargets, SetSmallTextAside) {
  const std::vector<Region> small{{box(20, 20, 80, 27)}};
  EXPECT_EQ(Page(small).count(kText + kNearText), 0);
  EXPECT_EQ(Page(small).mark(50, 23), 0);
  EXPECT_EQ(Page(small, {.threshold_first = true}).mark(50, 23), kNearText);
}

TEST(TextTargets, SurviveAnyPolygon) {
  Random random(1, 0, 0, "polygons");
  for (int trial = 0; trial < 300; ++trial) {
    // On a coarse grid, points often coincide or line up.
    const double step = std::array{0.4, 20.0, 1e8}.at(trial % 3);
    Polygon polygon(1 + random.below(7));
    for (Point& p : polygon) {
      p = {step * std::round(random.uniform(-1, 4)), step * std::round(random.uniform(-1, 4))};
    }
    const Page page({Region{polygon}}, {.threshold_first = trial % 50 < 3});
    ASSERT_TRUE(
        std::ranges::all_of(page.thresholds, [](float t) { return t >= 0.3F && t < 0.701F; }));
    const bool valid = find_flaw(polygon) == data::Flaw::none;
    ASSERT_EQ(match({{polygon}}, {{polygon}}), (valid ? Tally{1, 1, 1} : Tally{})) << trial;
  }
}

/// Pixels have their centres at halves.
Point centre_of_light(const io::Image& image) {
  Point sum;
  double total = 0;
  for (Index y = 0; y < image.height; ++y) {
    for (Index x = 0; x < image.width; ++x) {
      const double light = image.pixels[(y * image.width + x) * 3];
      sum = {sum.x + light * (x + 0.5), sum.y + light * (y + 0.5)};
      total += light;
    }
  }
  return {sum.x / total, sum.y / total};
}

TEST(TextAugmentation, MovesPixelsAndPolygonsAlikeAndCutsNoWord) {
  io::Image source{90, 120, std::vector<std::uint8_t>(90 * 120 * 3)};
  for (Index y = 40; y < 50; ++y) std::fill_n(&source.pixels[(y * 120 + 30) * 3], 20 * 3, 255);
  const AugmentOptions options{
      .size = {96, 128}, .flip = 0.5, .degrees = {-10, 10}, .scale = {2, 3}};
  int flipped = 0;
  for (int step = 0; step < 20; ++step) {
    Random random(1, step, 0, "framing");
    const auto [map, drawn, regions] =
        draw_framing({90, 120}, {{box(30, 40, 50, 50)}}, options, random);
    io::Image input{96, 128, std::vector<std::uint8_t>(96 * 128 * 3, 77)};
    warp(io::all_of(source), {90, 120}, map, drawn, {input.pixels, options.size});
    EXPECT_TRUE(drawn.height == 96 || drawn.width == 128);
    ASSERT_EQ(regions.size(), 1);
    const data::Box word = bounds(regions[0].polygon);
    const Point light = centre_of_light(input);
    EXPECT_NEAR(light.x, word.left + word.width / 2, 0.2);
    EXPECT_NEAR(light.y, word.top + word.height / 2, 0.2);
    flipped += map.x[0] < 0 ? 1 : 0;
  }
  EXPECT_NEAR(flipped, 10, 7);
}

TEST(TextAugmentation, PutsAWindowOnAWordAtTheDrawnScale) {
  const AugmentOptions options{
      .size = {32, 64}, .scale = {2, 2}, .crop = Crop::window, .on_text = 1};
  for (int step = 0; step < 20; ++step) {
    Random random(1, step, 0, "framing");
    const Framing framing = draw_framing(
        {500, 500}, {{box(0, 0, 9, 9), true}, {box(480, 200, 500, 210)}}, options, random);
    ASSERT_EQ(framing.regions.size(), 1);
    EXPECT_DOUBLE_EQ(bounds(framing.regions[0].polygon).width, 40);
    EXPECT_GE(framing.to_input({500, 0}).x, 64);
  }
}

TEST(TextDetection, GrowsACoreBackAndScalesItToTheSource) {
  std::vector<float> map(64 * 96, 0.1F);
  const auto paint = [&](Range rows, Range columns, float p) {
    for (Index y = rows.begin; y < rows.end; ++y) {
      std::fill_n(&map[y * 96 + columns.begin], columns.size(), p);
    }
  };
  paint({20, 31}, {20, 61}, 0.9F);
  paint({50, 53}, {10, 50}, 0.9F);  // Too thin.
  paint({45, 60}, {70, 90}, 0.5F);  // Too faint.
  const std::vector<Detection> found = find_text(map, {64, 96}, {128, 96}, {});
  ASSERT_EQ(found.size(), 1);
  // By 1.5 * 400 / 100 pixels.
  EXPECT_EQ(found[0].polygon, box(14, 28, 66, 72));
  EXPECT_FLOAT_EQ(found[0].score, 0.9F);
}

TEST(TextMetric, FollowsTheProtocol) {
  const Polygon bow_tie{{10, 10}, {60, 40}, {60, 10}, {10, 30}};
  const std::vector<Region> truths{{box(0, 0, 10, 10)},
                                   {box(20, 0, 30, 10)},
                                   {bow_tie},
                                   {box(0, 50, 10, 60), true},
                                   {box(10, 50, 20, 60), true}};
  const auto tally = [&](const std::vector<Detection>& found) { return match(truths, found); };
  EXPECT_EQ(tally({{box(0, 0, 10, 10)}, {box(0, 0, 10, 9)}}), (Tally{1, 2, 2}));
  EXPECT_EQ(tally({{box(0, 0, 10, 5)}}), (Tally{0, 2, 1})) << "exactly half is too little";
  EXPECT_EQ(tally({{box(2, 52, 4, 54)}, {bow_tie}}), (Tally{0, 2, 0}));
  EXPECT_EQ(tally({{box(5, 50, 15, 60)}}), (Tally{0, 2, 1})) << "no one region hides it";
  EXPECT_EQ((Tally{1, 2, 4}).metrics(),
            (Metrics{{"precision", 0.25}, {"recall", 0.5}, {"hmean", 0.25 / 0.75}}));
  EXPECT_EQ(Tally{}.metrics().at("hmean"), 0);
}

Shape resized(const SizeRule& rule, Index height, Index width) {
  const ImageSize size = rule.apply({height, width});
  return {size.height, size.width};
}

TEST(TextSizes, AreThoseOfThePeersUpToTheCap) {
  EXPECT_EQ(resized({}, 720, 1280), (Shape{736, 1312}));
  EXPECT_EQ(resized({}, 784, 816), (Shape{768, 832})) << "ties go to even multiples";
  EXPECT_EQ(resized({.short_side = 0, .long_side = 960}, 720, 1280), (Shape{544, 960}));
  EXPECT_EQ(resized({}, 7000, 5000), (Shape{2400, 1728}));
  Random random(1, 0, 0, "sizes");
  for (int trial = 0; trial < 1000; ++trial) {
    const auto side = [&] { return static_cast<Index>(std::exp(random.uniform(0, 11))); };
    const SizeRule rule{.max_pixels = 1024 + side() * side()};
    const Shape size = resized(rule, side(), side());
    ASSERT_LE(element_count(size), rule.max_pixels);
    ASSERT_TRUE(size[0] % 32 == 0 && size[1] % 32 == 0 && element_count(size) > 0);
    ASSERT_GE(rule.largest().height * rule.largest().width, rule.max_pixels);
  }
}

TEST(TextSizes, BatchEqualSizesWithinTheCap) {
  const std::vector<ImageSize> sources{{64, 64}, {32, 32}, {60, 70}, {30, 30},
                                       {64, 64}, {32, 32}, {9, 9}};
  std::vector<std::vector<Index>> samples;
  for (const Batch& batch :
       form_batches(sources, {.short_side = 0, .max_pixels = 9000, .batch = 3})) {
    samples.push_back(batch.samples);
  }
  EXPECT_EQ(samples, (std::vector<std::vector<Index>>{{1, 3, 5}, {6}, {0, 2}, {4}}));
}

}  // namespace
}  // namespace lockstep::tasks::text
