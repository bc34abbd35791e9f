#include "lockstep/data/sampler.hpp"

#include <set>

#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"

#include "support/throws.hpp"

namespace lockstep::data {
namespace {

using testing::throws_with;

std::vector<Index> batch_at(const Sampler& sampler, Index step, Index batch) {
  std::vector<Index> samples(batch);
  for (Index position = 0; position < batch; ++position) {
    samples[position] = sampler.sample(step, position);
  }
  return samples;
}

/// Identity i has the label 7i and sizes[i] images.
std::vector<std::int32_t> labels_for(const std::vector<int>& sizes) {
  std::vector<std::int32_t> labels;
  for (int i = 0; i < std::ssize(sizes); ++i) labels.insert(labels.end(), sizes[i], 7 * i);
  return labels;
}

TEST(Sampler, EachEpochIsANewPermutation) {
  const auto sampler = permutation_sampler(23, 5, 1);
  std::set<std::vector<Index>> epochs;
  for (Index epoch = 0; epoch < 6; ++epoch) {
    std::vector<Index> order;
    for (Index i = 23 * epoch; i < 23 * (epoch + 1); ++i) {
      order.push_back(sampler->sample(i / 5, i % 5));
    }
    const std::set<Index> distinct(order.begin(), order.end());
    EXPECT_EQ(distinct.size(), 23);
    EXPECT_EQ(*distinct.rbegin(), 22);
    epochs.insert(order);
  }
  EXPECT_EQ(epochs.size(), 6);
}

TEST(Sampler, AStepDependsOnTheSeedAndNotOnEarlierCalls) {
  const auto labels = labels_for({5, 9, 2, 4, 13, 6});
  const auto make = [&](int kind, std::uint64_t seed) {
    if (kind == 3) return balanced_sampler(labels, labels, 12, 4, seed);
    if (kind == 2) return permutation_sampler(std::ssize(labels), 12, seed);
    return identity_sampler(labels, 12, 4, static_cast<IdentityOrder>(kind), seed);
  };
  for (int kind = 0; kind < 4; ++kind) {
    const auto used = make(kind, 3);
    for (Index step = 0; step < 200; ++step) used->sample(step, 0);
    for (const Index step : {Index{199}, Index{0}, Index{1} << 40U, Index{77}}) {
      EXPECT_EQ(batch_at(*make(kind, 3), step, 12), batch_at(*used, step, 12));
      EXPECT_NE(batch_at(*make(kind, 4), step, 12), batch_at(*used, step, 12));
    }
  }
}

void expect_identity_batch(const std::vector<Index>& batch, const std::vector<std::int32_t>& labels,
                           Index each) {
  std::set<int> identities;
  for (auto group = batch.begin(); group != batch.end(); group += each) {
    const int label = labels[*group];
    const std::set<Index> images(group, group + each);
    ASSERT_TRUE(identities.insert(label).second);
    for (const Index image : images) ASSERT_EQ(labels[image], label);
    ASSERT_TRUE(std::ssize(images) == each || std::ranges::count(labels, label) < each);
  }
}

TEST(Sampler, IdentityBatchesHoldDistinctIdentitiesOfDistinctImages) {
  for (int trial = 0; trial < 40; ++trial) {
    Random random(0, trial, 0, "sizes");
    std::vector<int> sizes(1 + random.below(9));
    for (int& size : sizes) size = static_cast<int>(1 + random.below(12));
    const Index each = 1 + random.below(5);
    const Index batch = each * (1 + random.below(std::ssize(sizes)));
    const auto labels = labels_for(sizes);
    const auto sampler =
        identity_sampler(labels, batch, each, static_cast<IdentityOrder>(trial % 2), trial);
    for (Index step = 0; step < 100; ++step) {
      ASSERT_NO_FATAL_FAILURE(expect_identity_batch(batch_at(*sampler, step, batch), labels, each));
    }
  }
}

TEST(Sampler, RandomOrderIsEvenOverIdentitiesAndNaiveOverImages) {
  const auto labels = labels_for({4, 4, 4, 28});
  const auto share_of_the_largest = [&](IdentityOrder order) {
    const auto sampler = identity_sampler(labels, 4, 4, order, 0);
    double count = 0;
    for (Index step = 0; step < 2000; ++step) count += sampler->sample(step, 0) >= 12 ? 1 : 0;
    return count / 2000;
  };
  EXPECT_NEAR(share_of_the_largest(IdentityOrder::random), 0.25, 0.03);
  EXPECT_DOUBLE_EQ(share_of_the_largest(IdentityOrder::naive), 0.7);
}

TEST(Sampler, NaiveOrderRepeatsNoImageUntilTooFewIdentitiesAreLeft) {
  const std::vector<int> sizes{9, 4, 17, 6, 8, 12, 5, 30};
  const auto labels = labels_for(sizes);
  const auto sampler = identity_sampler(labels, 12, 4, IdentityOrder::naive, 5);
  std::set<Index> used;
  std::vector<int> left = sizes;
  int passes = 0;
  for (Index step = 0; step < 60; ++step) {
    for (const Index sample : batch_at(*sampler, step, 12)) {
      ASSERT_TRUE(used.insert(sample).second) << step;
      --left[labels[sample] / 7];
    }
    if (std::ranges::count_if(left, [](int count) { return count >= 4; }) < 3) {
      used.clear();
      left = sizes;
      ++passes;
    }
  }
  EXPECT_GT(passes, 8);
}

TEST(Sampler, BalancedOrderTakesEachIdentityInTurnAndPrefersOtherCameras) {
  // Of the five identities, the last three have one camera each.
  const auto labels = labels_for({8, 3, 5, 2, 1});
  std::vector<std::int32_t> cameras{0, 0, 0, 0, 1, 1, 2, 2, 0, 0, 1};
  cameras.resize(labels.size());
  const auto sampler = balanced_sampler(labels, cameras, 8, 4, 0);
  std::set<Index> firsts;
  for (Index pass = 0; pass < 100; ++pass) {
    std::set<int> identities;
    for (Index group = 0; group < 4; ++group) {
      const auto batch = batch_at(*sampler, 2 * pass + group / 2, 8);
      const auto own = std::span(batch).subspan(group % 2 * 4, 4);
      const int identity = labels[own[0]] / 7;
      identities.insert(identity);
      firsts.insert(own[0]);
      for (const Index other : own.subspan(1)) {
        ASSERT_EQ(labels[other], labels[own[0]]);
        ASSERT_EQ(cameras[other] != cameras[own[0]], identity < 2);
        ASSERT_EQ(other == own[0], identity == 4);
      }
      ASSERT_EQ(std::set(own.begin(), own.end()).size() == 4, identity == 0 || identity == 2);
    }
    ASSERT_EQ(identities.size(), 4);
  }
  EXPECT_EQ(firsts.size(), labels.size());
}

TEST(Sampler, ImpossibleBatchesAreExplained) {
  const auto making = [](Index batch, Index each) {
    return [=] { identity_sampler(labels_for({4, 4, 4}), batch, each, IdentityOrder::random, 0); };
  };
  EXPECT_THAT(making(10, 4), throws_with<BadInput>("not a multiple", "12 would be"));
  EXPECT_THAT(making(16, 4), throws_with<BadInput>("needs 4 identities", "has 3", "at most 12"));
  EXPECT_THAT(making(16, 0), throws_with<BadInput>("at least 1"));
  EXPECT_THROW(permutation_sampler(0, 4, 0), BadInput);
}

TEST(WeightedSampler, GivesEachSampleItsShareOfEachEpoch) {
  const std::vector<double> weights{1, 1, 1, 1, 1, 1, 3, 11};
  constexpr Index kEpochs = 500;
  const auto sampler = weighted_sampler(weights, 8, 3);
  std::vector<double> means(8);
  std::vector<double> firsts(8);
  for (Index epoch = 0; epoch < kEpochs; ++epoch) {
    std::vector<double> counts(8);
    for (Index i = 0; i < 8; ++i) ++counts[sampler->sample(epoch, i)];
    firsts[sampler->sample(epoch, 0)] += 1.0 / kEpochs;
    for (Index i = 0; i < 8; ++i) {
      EXPECT_NEAR(counts[i], weights[i] * 8 / 20, 1);
      means[i] += counts[i] / kEpochs;
    }
  }
  // Four standard errors.
  for (Index i = 0; i < 8; ++i) {
    EXPECT_NEAR(means[i], weights[i] * 8 / 20, 0.09);
    EXPECT_NEAR(firsts[i], weights[i] / 20, 0.09);
  }
  EXPECT_EQ(weighted_sampler(weights, 8, 3)->sample(7, 5), sampler->sample(7, 5));
}

}  // namespace
}  // namespace lockstep::data
