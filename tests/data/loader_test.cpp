#include "lockstep/data/loader/loader.hpp"

#include <atomic>
#include <cstring>
#include <functional>
#include <latch>

#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"

#include "support/throws.hpp"

namespace lockstep::data {
namespace {

using ::testing::ElementsAre;

/// Gives 100 * step + position, after calling `hook`.
class CountingFeed : public Feed {
 public:
  explicit CountingFeed(std::function<void(Index, Index)> hook = [](Index, Index) {})
      : hook_(std::move(hook)) {}

  std::vector<Field> fields() const override { return {{"number", DType::i64, {}}}; }
  void fill(Index step, Index position, SampleBytes out) const override {
    hook_(step, position);
    const Index number = 100 * step + position;
    std::memcpy(out[0].data(), &number, sizeof(number));
  }

 private:
  std::function<void(Index, Index)> hook_;
};

std::vector<float> next_numbers(Loader& loader) {
  return loader.next().at("number").to_floats();
}

TEST(Loader, GivesItsStepsInOrderOnAnyThreads) {
  const CountingFeed feed;
  for (const int threads : {0, 1, 2, 16}) {
    Loader loader(feed, {4, 7}, {5, 300}, threads);
    for (int step = 5; step < 300; ++step) {
      ASSERT_THAT(next_numbers(loader),
                  ElementsAre(100 * step + 4, 100 * step + 5, 100 * step + 6));
    }
    EXPECT_THROW(loader.next(), Failure);
  }
}

TEST(Loader, AnnouncesItsOwnSamplesOnceAndWellBefore) {
  struct WatchedFeed final : CountingFeed {
    void read_ahead(Index step, Index position) const override {
      announced.push_back(100 * step + position);
    }
    mutable std::vector<Index> announced;
  } feed;
  Loader loader(feed, {4, 8}, {10, 44}, 1);
  for (int step = 10; step < 44; ++step) loader.next();
  EXPECT_THAT(feed.announced, ElementsAre(4204, 4205, 4206, 4207, 4304, 4305, 4306, 4307));
}

TEST(Loader, RangesMayBeEmpty) {
  const CountingFeed feed([](Index, Index) { FAIL(); });
  EXPECT_EQ(Loader(feed, {3, 3}, {0, 2}, 2).next().at("number").shape, Shape{0});
  EXPECT_THROW(Loader(feed, {0, 3}, {2, 2}, 2).next(), Failure);
}

TEST(Loader, RunsAheadButNotFar) {
  std::latch prefetched(24);
  std::atomic<int> fills = 0;
  const CountingFeed feed([&](Index, Index) {
    if (++fills <= 24) prefetched.count_down();
  });
  {
    Loader loader(feed, {0, 4}, {0, Index{1} << 40U}, 3);
    const NamedTensors& first = loader.next();
    prefetched.wait();
    EXPECT_THAT(first.at("number").to_floats(), ElementsAre(0, 1, 2, 3));
  }
  EXPECT_EQ(fills, 24);
}

TEST(Loader, AnErrorArrivesAtItsStepAndIsTheFirstPositions) {
  std::latch later_one_failed(1);
  const CountingFeed feed([&](Index step, Index position) {
    if (step != 2 || position == 0) return;
    if (position == 1) later_one_failed.wait();
    if (position == 3) later_one_failed.count_down();
    throw BadInput("position {}", position);
  });
  Loader loader(feed, {0, 4}, {0, 9}, 2);
  EXPECT_EQ(next_numbers(loader)[0], 0);
  EXPECT_EQ(next_numbers(loader)[0], 100);
  EXPECT_THAT([&] { loader.next(); }, testing::throws_with<BadInput>("position 1"));
  for (int step = 3; step < 9; ++step) EXPECT_EQ(next_numbers(loader)[0], 100 * step);
}

TEST(Loader, CountsTheTimeSpentWaiting) {
  const CountingFeed feed;
  Loader loader(feed, {0, 64}, {0, 2000}, 1);
  EXPECT_EQ(loader.seconds_waiting(), 0);
  for (int step = 0; step < 2000; ++step) loader.next();
  EXPECT_GT(loader.seconds_waiting(), 0);
}

}  // namespace
}  // namespace lockstep::data
