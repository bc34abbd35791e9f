#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "lockstep/base/random.hpp"
#include "lockstep/graph/padded_pool.hpp"
#include "lockstep/nn/layers.hpp"
#include "lockstep/nn/prepare_images.hpp"
#include "lockstep/nn/teacher.hpp"

#include "nn/ops/dilation.hpp"
#include "nn/ops/group_norm.hpp"
#include "support/op_suite.hpp"
#include "support/throws.hpp"
#include "tasks/reid/ops/heads.hpp"
#include "tasks/reid/ops/losses.hpp"
#include "tasks/reid/ranking.hpp"

namespace lockstep::testing {
namespace {

using graph::Graph;
using graph::Value;
namespace reid = tasks::reid;

Value features_of(Graph& g, Index width) {
  return cast(g, trainable_samples(g, "x", {width}), DType::f32);
}

Value labels_of(Graph& g) {
  return g.input("labels", {DType::i32, {g.batch()}});
}

Value pairs_of(Graph& g) {
  return reid::pair_relations(g, gather(g, labels_of(g)));
}

Model triplets(Index width, reid::Mining mining = reid::Mining::hard, float margin = 0.3F) {
  return [=](Graph& g) {
    const Value distances = reid::pairwise_distances(g, gather(g, features_of(g, width)));
    return mean(g, reid::triplet_losses(g, distances, pairs_of(g), mining, margin));
  };
}

Model on_cosines(const reid::PairLoss& loss) {
  return [=](Graph& g) {
    const Value unit = reid::unit_rows(g, gather(g, features_of(g, 8)));
    const Value cosines = reid::pairwise_squares(g, unit, -0.5F, 1);
    return mean(g, reid::pair_losses(g, cosines, pairs_of(g), loss));
  };
}

Model classifier(reid::Margin::Kind kind, Index width, Index classes) {
  return [=](Graph& g) {
    const Value features = features_of(g, width);
    const Value cosines = reid::class_cosines(g, features, parameter(g, "w", {classes, width}));
    const Value logits = reid::margin_logits(g, cosines, labels_of(g), {kind, 0.35F, 4});
    return mean(g, cross_entropy(g, logits, labels_of(g)));
  };
}

Model focal(Index classes, float gamma) {
  return [=](Graph& g) {
    const Value relations = reid::class_relations(g, labels_of(g), classes);
    return mean(g, reid::focal_losses(g, features_of(g, classes), relations, 0.75F, gamma));
  };
}

Value adaptive_smoothing(Graph& g) {
  const Value relations = reid::class_relations(g, labels_of(g), 5);
  return mean(g, reid::adaptive_cross_entropy(g, features_of(g, 5), relations, 0.2F));
}

Model gem(Index channels, double power = 3) {
  return [=](Graph& g) {
    const Value p = g.variable({"p", {1}, graph::Role::weight, graph::Init::constant(power)});
    return scale(g, loss_of(g, reid::gem_pool(g, trainable_samples(g, "x", {3, 2, channels}), p)),
                 4);
  };
}

Model group_norm(Index channels, Index groups) {
  return [=](Graph& g) {
    const Value x = trainable_samples(g, "x", {3, 4, channels});
    const Value scales = parameter(g, "scale", {channels});
    return loss_of(g, nn::group_norm(g, x, scales, parameter(g, "shift", {channels}), groups));
  };
}

Model dilated(Index channels) {
  return [=](Graph& g) {
    const Value apart = nn::separate_parities(g, trainable_samples(g, "x", {5, 4, channels}));
    const Value y =
        convolution(g, apart, parameter(g, "w", {channels, 3, 3, channels / 2}), {1, 1, 2});
    return loss_of(g, nn::interleave_parities(g, y));
  };
}

Value padded_pool(Graph& g) {
  return loss_of(g, padded_average_pool(g, trainable_samples(g, "x", {5, 4, 8}), {3, 2, 1}));
}

/// The teacher starts as the model, and is a constant to the backward pass.
Value mean_teacher(Graph& g) {
  const Value x = trainable_samples(g, "x", {3, 2, 8});
  const Value own = nn::conv(nn::Scope(g), x, {8});
  nn::update_mean_teacher(g, 0.5);
  const Value taught = nn::conv(nn::Scope(g, std::string(nn::kMeanTeacherModule)), x, {8});
  return loss_of(g, add(g, own, taught));
}

Model memory(Index size, Index start = 0) {
  return [=](Graph& g) {
    const auto [cosines, relations] = reid::remember(g, reid::unit_rows(g, features_of(g, 8)),
                                                     labels_of(g), {"memory", size, start});
    return mean(
        g, reid::pair_losses(g, cosines, relations, {reid::PairLoss::Kind::cosface, 0.25F, 4}));
  };
}

/// The harness fills the views with 0, 1 and 2: flips, shifts and erasures all occur.
Value prepared_images(Graph& g) {
  const Value images = nn::prepare_images(g, g.input("pixels", {DType::u8, {g.batch(), 5, 4, 3}}),
                                          g.input("augmentations", {DType::i32, {g.batch(), 8}}),
                                          {{0.5F, 0.4F, 0.3F}, {0.2F, 0.3F, 0.4F}});
  return loss_of(g, convolution(g, images, parameter(g, "w", {2, 1, 1, 3})));
}

std::vector<NamedModel> models() {
  return {{"Triplets", triplets(5)},
          {"WideTriplets", triplets(136)},
          {"SoftTriplets", triplets(5, reid::Mining::hard, 0)},
          {"WeightedTriplets", triplets(5, reid::Mining::weighted, 0)},
          {"FadedTriplets", triplets(96, reid::Mining::weighted, 0)},
          {"Cosface", on_cosines({reid::PairLoss::Kind::cosface, 0.25F, 4})},
          {"Contrastive", on_cosines({reid::PairLoss::Kind::contrastive, 0.1F})},
          {"CosClassifier", classifier(reid::Margin::Kind::cos, 5, 3)},
          {"ArcClassifier", classifier(reid::Margin::Kind::arc, 16, 8)},
          {"Focal", focal(5, 2)},
          {"WideFocal", focal(136, 0.5F)},
          {"Gem", gem(3)},
          {"WideGem", gem(8)},
          {"InstanceNorm", group_norm(3, 3)},
          {"WideInstanceNorm", group_norm(8, 8)},
          {"GroupNorm", group_norm(6, 2)},
          {"WideGroupNorm", group_norm(16, 4)},
          {"Dilated", dilated(2)},
          {"WideDilated", dilated(16)},
          {"PaddedPool", padded_pool},
          {"Images", prepared_images}};
}

/// Their gradients leave out a part on purpose, so PyTorch checks them and not finite differences.
std::vector<NamedModel> models_with_constants() {
  return {{"CircleClassifier", classifier(reid::Margin::Kind::circle, 5, 3)},
          {"Circle", on_cosines({reid::PairLoss::Kind::circle, 0.25F, 4})},
          {"AdaptiveSmoothing", adaptive_smoothing},
          {"MeanTeacher", mean_teacher},
          {"Memory", memory(20)}};
}

INSTANTIATE_TEST_SUITE_P(, Op, ::testing::ValuesIn(models()), ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, OpOnCuda, ::testing::ValuesIn(models()),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(WithConstants, OpOnCuda, ::testing::ValuesIn(models_with_constants()),
                         ::testing::PrintToStringParamName());

TEST(OpsWithConstants, KeepThePromise) {
  for (const auto& [name, model] : models_with_constants()) {
    SCOPED_TRACE(name);
    expect_same_bits_on_any_ranks(model);
  }
}

TEST(Memory, WaitsForItsStartAndThenReplacesItsOldest) {
  Bench bench(memory(8, 2), {});
  const auto labels_after = [&](float step) {
    bench.plan().set("step", Tensor::from_floats({}, std::array{step}, DType::i32));
    EXPECT_EQ(bench.step() > 0, step >= 2);
    return bench.results().at("optimizer/memory.labels").to_floats();
  };
  EXPECT_THAT(labels_after(1), ::testing::Each(-1));
  EXPECT_THAT(labels_after(2), ::testing::ElementsAre(0, 0, 1, 1, 2, 2, -1, -1));
  EXPECT_THAT(labels_after(3), ::testing::ElementsAre(1, 1, 2, 2, 2, 2, 0, 0));
}

TEST(Memory, KeepsNothingOfFeaturesThatOverflowed) {
  Bench bench(memory(8), {});
  bench.state().write({{"model/x", Tensor::from_floats({6, 8}, std::vector(48, INFINITY))}});
  EXPECT_TRUE(std::isnan(bench.step()));
  EXPECT_THAT(bench.results().at("optimizer/memory.features").to_floats(), ::testing::Each(0));
}

TEST(Gem, OfADeadChannelHasNoGradientEvenWhenItsPowerUnderflows) {
  Bench bench(gem(3, 9), {});
  const Tensor zeros = Tensor::zeros(DType::f32, {6, 3, 3, 2});
  bench.state().write({{"model/x", zeros}});
  EXPECT_TRUE(std::isfinite(bench.step()));
  EXPECT_THAT(bench.results().at("gradient/x").to_floats(), ::testing::Each(0));
  EXPECT_THAT(bench.results().at("gradient/p").to_floats(), ::testing::Each(0));
}

TEST(Focal, OfACertainSampleIsZeroAndPullsNowhere) {
  Bench bench(focal(3, 0.5F), {});
  std::vector<float> logits(18);
  for (int sample = 0; sample < 6; ++sample) logits[3 * sample + sample / 2] = 200;
  bench.state().write({{"model/x", Tensor::from_floats({6, 3}, logits)}});
  EXPECT_EQ(bench.step(), 0);
  EXPECT_THAT(bench.results().at("gradient/x").to_floats(), ::testing::Each(0));
}

TEST(Triplets, FindNegativesOnOtherRanks) {
  // Each rank holds one identity, so a local loss would be zero.
  const NamedTensors spread = run_model(triplets(5), {.ranks = 3});
  EXPECT_GT(spread.at("output/loss").to_floats()[0], 0.1);
  EXPECT_EQ(first_difference(spread, run_model(triplets(5), {})), "");
}

TEST(Triplets, CannotBeGivenALocalBatch) {
  const Model model = [](Graph& g) {
    return reid::pairwise_distances(g, trainable_samples(g, "x", {4}));
  };
  EXPECT_THAT([&] { Bench(model, {}); }, throws_with<Failure>("gathered"));
}

TEST(Triplets, OfEqualFeaturesCostTheMarginAndPullNowhere) {
  Bench bench(triplets(5), {});
  bench.state().write({{"model/x", Tensor::zeros(DType::f32, {6, 5})}});
  EXPECT_FLOAT_EQ(bench.step(), 0.3F);
  EXPECT_EQ(bench.results().at("gradient/x"), Tensor::zeros(DType::f32, {6, 5}));
}

TEST(Ranking, ScoresMatchesAtRanksOneThreeAndSix) {
  // The second image is of the query's own camera, and is left out.
  const std::vector<std::int32_t> labels{7, 7, 1, 7, 2, 3, 7, 4};
  const std::vector<std::int32_t> cameras{2, 1, 1, 3, 1, 1, 2, 1};
  const std::vector<float> similarities{8, 7, 6, 5, 4, 3, 2, 1};
  const auto score = reid::score_query(similarities, 7, 1, {labels, cameras}).value();
  EXPECT_EQ(score.first_rank, 1);
  EXPECT_NEAR(score.average_precision, 0.7222, 1e-4);
  EXPECT_EQ(score.inverse_negative_penalty, 0.5);
  EXPECT_FALSE(reid::score_query(similarities, 4, 1, {labels, cameras}));
}

TEST(Ranking, EqualsAStableSortWhenThereAreTies) {
  for (Index seed = 0; seed < 200; ++seed) {
    Random random(seed, 0, 0, "test");
    std::vector<std::int32_t> labels{0};
    std::vector<std::int32_t> cameras{1};
    std::vector<float> similarities{2};
    for (int i = 0; i < 30; ++i) {
      labels.push_back(static_cast<std::int32_t>(random.below(4)));
      cameras.push_back(static_cast<std::int32_t>(random.below(3)));
      similarities.push_back(static_cast<float>(random.below(5)));
    }
    std::vector<int> order(labels.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](int i) { return labels[i] == 0 && cameras[i] == 0; });
    std::ranges::stable_sort(order, {}, [&](int i) { return -similarities[i]; });
    double found = 0;
    double precisions = 0;
    for (std::size_t place = 0; place < order.size(); ++place) {
      if (labels[order[place]] == 0) precisions += ++found / static_cast<double>(place + 1);
    }
    const auto score = reid::score_query(similarities, 0, 0, {labels, cameras}).value();
    ASSERT_EQ(score.average_precision, precisions / found);
    ASSERT_EQ(score.first_rank == 1, labels[order[0]] == 0);
  }
}

TEST(Ranking, RefusesQueriesThatCannotMatch) {
  const std::vector<std::int32_t> labels{1, 2};
  const std::vector<std::int32_t> cameras{1, 1};
  EXPECT_THAT([&] { reid::check_matchable({labels, cameras}, {labels, cameras}); },
              throws_with<BadInput>("another camera"));
}

}  // namespace
}  // namespace lockstep::testing
