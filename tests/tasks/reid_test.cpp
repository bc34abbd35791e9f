#include <algorithm>
#include <numeric>

#include "lockstep/base/random.hpp"
#include "lockstep/data/prepare_images.hpp"

#include "support/op_suite.hpp"
#include "support/throws.hpp"
#include "tasks/reid/ops/triplet.hpp"
#include "tasks/reid/ranking.hpp"

namespace lockstep::testing {
namespace {

using graph::Graph;
using graph::Value;
namespace reid = tasks::reid;

Model triplets(Index width) {
  return [=](Graph& g) {
    const Value features = gather(g, cast(g, trainable_samples(g, "x", {width}), DType::f32));
    const Value labels = gather(g, g.input("labels", {DType::i32, {g.batch()}}));
    return mean(g, reid::hardest_triplets(g, reid::pairwise_distances(g, features), labels, 0.3F));
  };
}

/// The harness fills the views with 0, 1 and 2: flips, shifts and erasures all occur.
Value prepared_images(Graph& g) {
  const Value images = data::prepare_images(g, g.input("pixels", {DType::u8, {g.batch(), 5, 4, 3}}),
                                            g.input("views", {DType::i32, {g.batch(), 8}}),
                                            {{0.5F, 0.4F, 0.3F}, {0.2F, 0.3F, 0.4F}});
  return loss_of(g, convolution(g, images, parameter(g, "w", {2, 1, 1, 3})));
}

std::vector<NamedModel> models() {
  return {{"Triplets", triplets(5)}, {"WideTriplets", triplets(136)}, {"Images", prepared_images}};
}

INSTANTIATE_TEST_SUITE_P(, Op, ::testing::ValuesIn(models()), ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, OpOnCuda, ::testing::ValuesIn(models()),
                         ::testing::PrintToStringParamName());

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
  EXPECT_EQ(score.first_is_match, 1);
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
    ASSERT_EQ(score.first_is_match, labels[order[0]] == 0 ? 1 : 0);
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
