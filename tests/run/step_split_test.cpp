#include "lockstep/run/perf/step_split.hpp"

#include <gmock/gmock.h>

namespace lockstep::run {
namespace {

using Kind = Bottleneck::Kind;
using ::testing::AllOf;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Optional;

RankSplit rank(const std::string& host, double data, double compute, double statistics,
               double gradients, Index lanes = 2) {
  return {host, lanes, {data, compute, {statistics, 100, 4e4}, {gradients, 6, 45e6}}};
}

template <class... Parts>
auto blames(Kind kind, Parts... parts) {
  return Optional(
      AllOf(Field(&Bottleneck::kind, kind), Field(&Bottleneck::message, HasSubstr(parts))...));
}

TEST(Bottleneck, IsNoneWhileRanksMostlyCompute) {
  EXPECT_FALSE(
      find_bottleneck({rank("a", 0.01, 1, 0.1, 0.2), rank("b", 0, 1.1, 0.01, 0.2)}, "none"));
  EXPECT_FALSE(find_bottleneck({rank("a", 0, 1, 0, 0)}, "none"));
  EXPECT_FALSE(find_bottleneck({rank("a", 0, 0, 0, 0)}, "none"));
}

TEST(Bottleneck, IsTheLinkIfEveryRankWaits) {
  const std::vector ranks{rank("a", 0, 0.13, 0.2, 8), rank("b", 0, 0.13, 0.2, 8)};
  EXPECT_THAT(find_bottleneck(ranks, "none"),
              blames(Kind::network, "98%", "45.0 Mbit/s", "gradients.compression=powersgd"));
  EXPECT_THAT(find_bottleneck(ranks, "powersgd"), blames(Kind::network, "lower gradients.rank"));
}

TEST(Bottleneck, OffersNoCompressionAgainstLatency) {
  const auto found =
      find_bottleneck({rank("a", 0, 0.1, 2, 0.1), rank("b", 0, 0.1, 2, 0.1)}, "none");
  ASSERT_THAT(found, blames(Kind::network, "100 small exchanges", "20.0 ms each"));
  EXPECT_THAT(found->message, Not(HasSubstr("compression")));
}

// In the next three, rank 0 alone would seem to wait for the network.
TEST(Bottleneck, IsARankThatComputesWhileTheOthersWait) {
  EXPECT_THAT(find_bottleneck({rank("a", 0, 1, 2, 0.1), rank("a", 0, 1, 2, 0.1),
                               rank("b", 0, 3, 0.01, 0.1), rank("c", 0, 1, 2, 0.1)},
                              "none"),
              blames(Kind::straggler, "rank 2 on b", "3.00 s", "other jobs"));
}

TEST(Bottleneck, IsARankWithMoreLanes) {
  EXPECT_THAT(
      find_bottleneck(
          {rank("a", 0, 1, 1, 0, 1), rank("b", 0, 2, 0, 0, 2), rank("c", 0, 1, 1, 0, 1)}, "none"),
      blames(Kind::straggler, "divides 4, such as 2"));
}

TEST(Bottleneck, IsTheLoaderOfAnyRank) {
  EXPECT_THAT(find_bottleneck({rank("a", 0, 1, 3, 0), rank("b", 3, 1, 0, 0)}, "none"),
              blames(Kind::loader, "rank 1 on b", "75%", "--stage"));
  EXPECT_THAT(find_bottleneck({rank("a", 1, 1, 0, 0)}, "none"), blames(Kind::loader, "50%"));
}

TEST(Bottleneck, IsNeverTheNetworkOnOneHost) {
  EXPECT_THAT(find_bottleneck({rank("a", 0, 1, 2, 0), rank("a", 0, 1, 2, 0)}, "none"),
              blames(Kind::crowding, "fewer ranks"));
}

TEST(SplitTable, KeepsTheExtremesOfManyRanks) {
  const std::vector ranks{rank("middling", 0, 2, 0, 0), rank("slowest", 0, 9, 0, 0),
                          rank("middling", 0, 3, 0, 0), rank("quickest", 0, 1, 0, 0)};
  EXPECT_THAT(split_table(ranks, 2), AllOf(HasSubstr("1  slowest"), HasSubstr("3  quickest"),
                                           HasSubstr("2 more"), Not(HasSubstr("middling"))));
}

TEST(Quantities, HaveThreeDigits) {
  EXPECT_EQ(duration(0.00085), "850 us");
  EXPECT_EQ(duration(0.9996), "1.00 s");
  EXPECT_EQ(duration(1234), "1234 s");
  EXPECT_EQ(data_size(44.7e6), "44.7 MB");
  EXPECT_EQ(bit_rate(1.5e9), "12.0 Gbit/s");
}

}  // namespace
}  // namespace lockstep::run
