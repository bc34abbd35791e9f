#include <algorithm>
#include <numeric>
#include <set>

#include <gtest/gtest.h>

#include "lockstep/base/random.hpp"

#include "support/world.hpp"
#include "tasks/reid/ranking.hpp"

namespace lockstep::tasks::reid {
namespace {

constexpr Index kWidth = 5;

/// Small whole numbers, whose dot products are exact in any order and often tie.
struct Images {
  std::vector<std::int32_t> labels;
  std::vector<std::int32_t> cameras;
  std::vector<float> features;

  Images(Index count, Index identities) {
    Random random(1, count, 0, "test");
    for (Index i = 0; i < count; ++i) {
      labels.push_back(static_cast<std::int32_t>(random.below(identities)));
      cameras.push_back(static_cast<std::int32_t>(random.below(3)));
      for (Index k = 0; k < kWidth; ++k)
        features.push_back(static_cast<float>(random.below(9) - 4));
    }
  }

  Identities identities() const { return {labels, cameras}; }
};

Tensor joined(const Images& queries, const Images& gallery) {
  std::vector<float> all = queries.features;
  all.insert(all.end(), gallery.features.begin(), gallery.features.end());
  return Tensor::from_floats({std::ssize(all) / kWidth, kWidth}, all);
}

/// Minus the squared distance from row `a` of `some` to each row of `others`.
std::vector<float> closeness(const Images& some, std::size_t a, const Images& others) {
  std::vector<float> similarities(others.labels.size());
  for (std::size_t i = 0; i < others.features.size(); ++i) {
    const float gap = others.features[i] - some.features[a * kWidth + i % kWidth];
    similarities[i / kWidth] -= gap * gap;
  }
  return similarities;
}

TEST(RankGallery, InBlocksEqualsOneQueryAtATime) {
  // Three blocks of queries, some without a match, and two of the gallery; neither last one full.
  const Images queries(530, 45);
  const Images gallery(2100, 40);
  double counted = 0;
  double precisions = 0;
  std::set<std::tuple<double, Index, Index>> by_precision;
  for (std::size_t q = 0; q < queries.labels.size(); ++q) {
    const auto score = score_query(closeness(queries, q, gallery), queries.labels[q],
                                   queries.cameras[q], gallery.identities());
    counted += score ? 1 : 0;
    precisions += score ? score->average_precision : 0;
    if (score) by_precision.emplace(score->average_precision, q, score->first_rank);
  }
  ASSERT_LT(counted, 530);

  const auto device = device::open_cpu({});
  Details details;
  const Metrics metrics =
      rank_gallery(testing::world(), *device, joined(queries, gallery), queries.identities(),
                   gallery.identities(), {Distance::euclidean}, &details);
  EXPECT_EQ(metrics.at("mAP"), precisions / counted);

  ASSERT_EQ(details.errors.worst.size(), 100);
  EXPECT_EQ(details.worst.size(), 8);
  auto next = by_precision.begin();
  for (std::size_t place = 0; place < 100; ++place) {
    const auto [precision, query, first_rank] = *next++;
    ASSERT_EQ(details.errors.worst[place], query);
    if (place >= 8) continue;
    const std::vector<PredictedItem>& matches = details.worst.at(query);
    EXPECT_EQ(std::ssize(matches), std::max(kExampleMatches, first_rank));
    EXPECT_EQ(gallery.labels[matches.at(first_rank - 1).label], queries.labels[query]);
  }
}

TEST(Neighbours, AreTheImageAndThenAStableSortOfTheRest) {
  // Three blocks, two tiles, and many equal images.
  const Images images(2100, 1);
  const Tensor features = joined(images, Images(0, 1));
  const auto device = device::open_cpu({});
  const Neighbours nearest(testing::world(), *device, {features, Distance::euclidean}, 7);
  for (int image = 0; image < 2100; image += 53) {
    const std::vector<float> similarities = closeness(images, image, images);
    std::vector<int> order(similarities.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int i) { return i == image ? -1 : -similarities[i]; });
    for (int place = 0; place < 7; ++place) {
      ASSERT_EQ(nearest.of(image, 7)[place].image, order[place]);
    }
  }
}

TEST(RankGallery, ReranksFewerImagesThanNeighboursEvenIfAllAreEqual) {
  const std::vector<std::int32_t> labels{1, 2, 1};
  const std::vector<std::int32_t> cameras{1, 2, 2};
  const Identities query{std::span(labels).first(1), std::span(cameras).first(1)};
  const Identities gallery{std::span(labels).last(2), std::span(cameras).last(2)};
  const auto device = device::open_cpu({});
  const Metrics metrics =
      rank_gallery(testing::world(), *device, Tensor::zeros(DType::f32, {3, kWidth}), query,
                   gallery, {Distance::cosine, Expansion{}, Reranking{}});
  EXPECT_EQ(metrics,
            (Metrics{{"rank1", 0}, {"rank5", 1}, {"rank10", 1}, {"mAP", 0.5}, {"mINP", 0.5}}));
}

}  // namespace
}  // namespace lockstep::tasks::reid
