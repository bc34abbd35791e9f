#include <algorithm>
#include <cmath>
#include <set>

#include <gtest/gtest.h>

#include "lockstep/base/half.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/base/random.hpp"

namespace lockstep {
namespace {

TEST(EvenPart, PutsTheLongerRunsFirst) {
  EXPECT_EQ(even_part(8, 3, 0), (Range{0, 3}));
  EXPECT_EQ(even_part(8, 3, 1), (Range{3, 6}));
  EXPECT_EQ(even_part(8, 3, 2), (Range{6, 8}));
  EXPECT_EQ(even_part(2, 3, 2).size(), 0);
}

template <class T>
void expect_nearest_even_rounding(std::uint16_t infinity) {
  for (std::uint16_t bits = 0; bits + 1 < infinity; ++bits) {
    const float low = to_float(T{bits});
    const float high = to_float(T{static_cast<std::uint16_t>(bits + 1)});
    const float middle = low + (high - low) / 2;
    ASSERT_EQ(from_float<T>(low).bits, bits);
    ASSERT_EQ(from_float<T>(-low).bits, bits | 0x8000U);
    ASSERT_EQ(from_float<T>(std::nextafter(middle, low)).bits, bits);
    ASSERT_EQ(from_float<T>(middle).bits, bits + bits % 2);
    ASSERT_EQ(from_float<T>(std::nextafter(middle, high)).bits, bits + 1);
  }
  EXPECT_EQ(round_to<T>(INFINITY), INFINITY);
  EXPECT_TRUE(std::isnan(round_to<T>(NAN)));
}

TEST(Half, BFloat16RoundsToNearestEven) {
  EXPECT_EQ(to_float(BFloat16{0x3fc0}), 1.5F);
  expect_nearest_even_rounding<BFloat16>(0x7f80);
}

TEST(Half, Float16RoundsToNearestEven) {
  EXPECT_EQ(to_float(Float16{0x7bff}), 65504.0F);
  EXPECT_EQ(to_float(Float16{1}), 0x1p-24F);
  EXPECT_EQ(round_to<Float16>(65520.0F), INFINITY);
  expect_nearest_even_rounding<Float16>(0x7c00);
}

TEST(Random, DependsOnEachOfItsFourCoordinatesAndNothingElse) {
  const std::set<std::uint64_t> draws{Random(1, 2, 3, "a").bits(), Random(1, 2, 3, "a").bits(),
                                      Random(0, 2, 3, "a").bits(), Random(1, 3, 2, "a").bits(),
                                      Random(1, 2, 0, "a").bits(), Random(1, 2, 3, "b").bits()};
  EXPECT_EQ(draws.size(), 5);
}

TEST(Random, NormalHasUnitMoments) {
  constexpr int kDraws = 100000;
  Random random(1, 0, 0, "test");
  double sum = 0;
  double squares = 0;
  for (int i = 0; i < kDraws; ++i) {
    const double draw = random.normal();
    sum += draw;
    squares += draw * draw;
  }
  EXPECT_NEAR(sum / kDraws, 0, 0.01);
  EXPECT_NEAR(squares / kDraws, 1, 0.02);
}

TEST(Random, PermutationReachesEveryOrder) {
  std::set<std::vector<Index>> orders;
  for (Index step = 0; step < 400; ++step) orders.insert(Random(1, step, 0, "test").permutation(4));
  EXPECT_EQ(orders.size(), 24);
}

TEST(Hasher, KeepsItemsApart) {
  EXPECT_NE(Hasher().add("ab").add("c").hex(), Hasher().add("a").add("bc").hex());
  EXPECT_NE(Hasher().add(Tensor::zeros(DType::f32, {2, 3})).hex(),
            Hasher().add(Tensor::zeros(DType::f32, {3, 2})).hex());
}

}  // namespace
}  // namespace lockstep
