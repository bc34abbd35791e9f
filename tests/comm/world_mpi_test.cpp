#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "lockstep/comm/transport.hpp"

#include "comm/mpi.hpp"
#include "support/throws.hpp"
#include "support/world.hpp"

namespace lockstep::comm {
namespace {

using testing::throws_with;
using testing::world;

/// Different for every rank and position.
std::vector<int> pattern(int owner, int count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), owner * 1'000'000);
  return values;
}

template <class T>
std::size_t bytes_in(const std::vector<T>& values) {
  return values.size() * sizeof(T);
}

/// The parameter is the largest message: a small one splits transfers as 2 GiB would.
class Messages : public ::testing::TestWithParam<std::size_t> {
 protected:
  void SetUp() override { usual_ = std::exchange(world().mpi().largest_message, GetParam()); }
  void TearDown() override { world().mpi().largest_message = usual_; }

  int rank_ = world().rank();
  int size_ = world().size();
  std::unique_ptr<device::Device> device_ = device::open_cpu({});
  std::unique_ptr<Transport> transport_ = connect(world(), *device_);

 private:
  std::size_t usual_ = 0;
};

INSTANTIATE_TEST_SUITE_P(, Messages, ::testing::Values(std::size_t{1} << 30, 10'001));

TEST(World, KnowsItsPlace) {
  EXPECT_EQ(world().local_rank(), world().rank());
  EXPECT_EQ(world().local_size(), world().size());
  EXPECT_EQ(world().speaks(), world().is_root());
  EXPECT_GE(world().cores(), 1);
  EXPECT_THAT(world().all_gather(world().host()), ::testing::Each(world().host()));
}

TEST(World, AnyHearsEachRank) {
  EXPECT_FALSE(world().any(false));
  for (int rank = 0; rank < world().size(); ++rank)
    EXPECT_TRUE(world().any(world().rank() == rank));
}

TEST(World, GathersTextsOfAnyLength) {
  const auto text_of = [](int rank) { return std::string(rank % 3 * 5000UL, '\0') + "x"; };
  const auto texts = world().all_gather(world().is_root() ? "" : text_of(world().rank()));
  ASSERT_EQ(texts.size(), world().size());
  EXPECT_EQ(texts[0], "");
  for (int rank = 1; rank < world().size(); ++rank) EXPECT_EQ(texts[rank], text_of(rank));
}

TEST(World, RefusesOffsetsThatDoNotFit) {
  std::vector<std::byte> bytes(4);
  const std::vector<std::size_t> offsets(world().size() + 1, 5);
  EXPECT_THAT([&] { world().all_gather(bytes, offsets); }, throws_with<Failure>("offsets"));
}

TEST(World, OnRootSharesItsResult) {
  int calls = 0;
  EXPECT_EQ(world().on_root([&] { return std::to_string(++calls); }), "1");
  EXPECT_EQ(calls, world().is_root() ? 1 : 0);
  EXPECT_EQ(world().on_root([] { return ""; }), "");
}

TEST(World, OnRootSharesItsErrorAndGoesOn) {
  EXPECT_THAT(
      [] { world().on_root([]() -> std::string { throw BadInput("no {}\nhere", "{x}"); }); },
      throws_with<BadInput>("no {x}\nhere"));
  EXPECT_THAT([] { world().on_root([]() -> std::string { throw std::bad_alloc(); }); },
              throws_with<Failure>("out of memory"));
  EXPECT_EQ(world().broadcast(std::to_string(world().rank())), "0");
}

TEST_P(Messages, BroadcastComesFromRankZero) {
  std::vector<int> values = pattern(rank_, 100'003);
  world().broadcast(std::as_writable_bytes(std::span(values)));
  EXPECT_EQ(values, pattern(0, 100'003));
}

TEST_P(Messages, AllGatherWorksInAndOutOfPlace) {
  constexpr int kCount = 7001;
  std::vector<int> expected;
  for (int rank = 0; rank < size_; ++rank) {
    std::ranges::copy(pattern(rank, kCount), std::back_inserter(expected));
  }
  const std::vector<int> own = pattern(rank_, kCount);
  for (const bool in_place : {false, true}) {
    std::vector<int> all(expected.size(), -1);
    int* slot = &all[rank_ * own.size()];
    if (in_place) std::ranges::copy(own, slot);
    transport_->all_gather(device_->queue(), Channel::statistics, in_place ? slot : own.data(),
                           all.data(), bytes_in(own));
    EXPECT_EQ(all, expected);
  }
}

TEST_P(Messages, ExchangePairsTransfersInOrder) {
  const auto message = [](int from, int to, int turn) {
    return pattern(from * 100 + to * 2 + turn, 1 + (from + 2 * to + turn) % 3 * 9000);
  };
  std::vector<std::vector<int>> sent;
  std::vector<std::vector<int>> received;
  std::vector<std::vector<int>> expected;
  std::vector<Send> sends;
  std::vector<Receive> receives;
  for (const int turn : {0, 1}) {
    for (int peer = 0; peer < size_; ++peer) {
      sent.push_back(message(rank_, peer, turn));
      expected.push_back(message(peer, rank_, turn));
      received.emplace_back(expected.back().size());
      sends.push_back({peer, sent.back().data(), bytes_in(sent.back())});
      receives.push_back({peer, received.back().data(), bytes_in(received.back())});
    }
  }
  transport_->exchange(device_->queue(), Channel::gradients, sends, receives);
  EXPECT_EQ(received, expected);
}

TEST_P(Messages, AllReduceAddsBothTypes) {
  const auto check = [&]<class T>(T, DType dtype) {
    std::vector<T> values(6007);
    std::vector<T> sums(values.size());
    for (int i = 0; i < std::ssize(values); ++i) {
      values[i] = static_cast<T>(i * (rank_ + 1));
      for (int rank = 0; rank < size_; ++rank) sums[i] += static_cast<T>(i * (rank + 1));
    }
    transport_->all_reduce(device_->queue(), Channel::gradients, values.data(), std::ssize(values),
                           dtype);
    EXPECT_EQ(values, sums);
  };
  check(float{}, DType::f32);
  check(double{}, DType::f64);
}

TEST_P(Messages, TracingMovesNothing) {
  std::vector<int> all(size_, -1);
  transport_->all_gather({}, Channel::statistics, &rank_, all.data(), sizeof(int));
  EXPECT_THAT(all, ::testing::Each(-1));
  EXPECT_THAT(transport_->describe(), ::testing::HasSubstr("MPI"));
}

}  // namespace
}  // namespace lockstep::comm
