#include <cmath>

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

  Embedded embedded() const {
    return {Tensor::from_floats({std::ssize(labels), kWidth}, features), {labels, cameras}};
  }
};

TEST(RankGallery, InBlocksEqualsOneQueryAtATime) {
  // Three blocks of queries, some without a match, and two of the gallery; neither last one full.
  const Images queries(530, 45);
  const Images gallery(2100, 40);
  double counted = 0;
  double precisions = 0;
  for (std::size_t q = 0; q < queries.labels.size(); ++q) {
    std::vector<float> similarities(gallery.labels.size());
    for (std::size_t i = 0; i < gallery.features.size(); ++i) {
      similarities[i / kWidth] += gallery.features[i] * queries.features[q * kWidth + i % kWidth];
    }
    const auto score = score_query(similarities, queries.labels[q], queries.cameras[q],
                                   {gallery.labels, gallery.cameras});
    counted += score ? 1 : 0;
    precisions += score ? score->average_precision : 0;
  }
  ASSERT_LT(counted, 530);

  const auto device = device::open_cpu({});
  const Metrics metrics =
      rank_gallery(testing::world(), *device, queries.embedded(), gallery.embedded());
  EXPECT_EQ(metrics.at("mAP"), precisions / counted);
}

}  // namespace
}  // namespace lockstep::tasks::reid
