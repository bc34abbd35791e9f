#include <algorithm>
#include <cmath>
#include <set>

#include <gtest/gtest.h>

#include "lockstep/base/half.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/base/philox.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/base/secrets.hpp"
#include "lockstep/base/strings.hpp"

namespace lockstep {
namespace {

TEST(EvenPart, PutsTheLongerRunsFirst) {
  EXPECT_EQ(even_part(8, 3, 0), (Range{0, 3}));
  EXPECT_EQ(even_part(8, 3, 1), (Range{3, 6}));
  EXPECT_EQ(even_part(8, 3, 2), (Range{6, 8}));
  EXPECT_EQ(even_part(2, 3, 2).size(), 0);
}

TEST(Strings, LoseTheirBlanksAndCapitalsButNoOtherBytes) {
  EXPECT_EQ(trimmed(" \u00A0\ta à\u00A0 "), "a à");
  EXPECT_EQ(trimmed(" a \r\n"), "a \r\n");
  EXPECT_EQ(trimmed(" a \r\n", "\r\n"), "a");
  EXPECT_EQ(trimmed(" \t"), "");
  EXPECT_EQ(lower_case("@AZ[É"), "@az[É");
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

// Random123 1.14's answers for zeros, for ones and for the digits of pi.
TEST(Philox, GivesTheKnownAnswersIn32Bits) {
  using Words = std::array<std::uint32_t, 4>;
  EXPECT_EQ(philox(Words{}, {}), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox(Words{~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}),
            (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(philox(Words{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Philox, GivesTheKnownAnswersIn64Bits) {
  using Words = std::array<std::uint64_t, 4>;
  EXPECT_EQ(philox(Words{}, {}), (Words{0x16554d9eca36314c, 0xdb20fe9d672d0fdc, 0xd7e772cee186176b,
                                        0x7e68b68aec7ba23b}));
  EXPECT_EQ(
      philox(Words{~0UL, ~0UL, ~0UL, ~0UL}, {~0UL, ~0UL}),
      (Words{0x87b092c3013fe90b, 0x438c3c67be8d0224, 0x9cc7d7c69cd777b6, 0xa09caebf594f0ba0}));
  EXPECT_EQ(
      philox(Words{0x243f6a8885a308d3, 0x13198a2e03707344, 0xa4093822299f31d0, 0x082efa98ec4e6c89},
             {0x452821e638d01377, 0xbe5466cf34e90c6c}),
      (Words{0xa528f45403e61d95, 0x38c72dbd566e9788, 0xa5a1610e72fd18b5, 0x57bd43b5e52b7fe6}));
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

TEST(Secrets, AreHiddenInEveryAddressAndNothingElseChanges) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"https://ann:pw@host:8/w.pth?token=abc&raw=true",
       "https://***@host:8/w.pth?token=***&raw=true"},
      {"no file /a/bob:pw@127.0.0.1:1/w.pth. Give", "no file /a/***@127.0.0.1:1/w.pth. Give"},
      {"model.weights=bob:p=@w@host/w?sig=abc", "model.weights=***@host/w?sig=***"},
      {"from http://token@host/w: 3 tensors", "from http://***@host/w: 3 tensors"},
      {"http://ann:p@ss@host/w, http://ann:p/s?s@host/w", "http://***@host/w, http://***@host/w"},
      {"'x=https://host/w?c2VjcmV0==' (https://host/w#key=abc).",
       "'x=https://host/w?***' (https://host/w#key=***)."},
      {"weights: \"https://host/w?sig=a://b\"\nlr: 1",
       "weights: \"https://host/w?sig=***\"\nlr: 1"},
  };
  for (const auto& [text, hidden] : cases) {
    EXPECT_EQ(without_secrets(text), hidden);
    EXPECT_EQ(without_secrets(hidden), hidden);
  }
  for (const char* text :
       {"https://host:80/org/net@main/w.pth", "http://[::1]/a@b", "org/net@v1?x=y",
        "/12:30/ann@work/w.pth", "starts with https:// or http://"}) {
    EXPECT_EQ(without_secrets(text), text);
  }
}

}  // namespace
}  // namespace lockstep
