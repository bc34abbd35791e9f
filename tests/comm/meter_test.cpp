#include "lockstep/comm/meter.hpp"

#include <array>
#include <chrono>
#include <thread>

#include <gtest/gtest.h>

namespace lockstep::comm {
namespace {

using namespace std::chrono_literals;

/// Moves nothing. An all-reduce does `work`.
struct Idle final : Transport {
  std::function<void()> work = [] {};

  void all_gather(const device::Queue&, Channel, const void*, void*, std::size_t) override {}
  void exchange(const device::Queue&, Channel, std::span<const Send>,
                std::span<const Receive>) override {}
  void all_reduce(const device::Queue&, Channel, void*, Index, DType) override { work(); }
  bool asynchronous() const override { return true; }
  std::string describe() const override { return "idle"; }
};

/// Rank 1 of 4.
class Metered : public ::testing::Test {
 protected:
  std::unique_ptr<device::Device> device_ = device::open_cpu({});
  device::Queue queue_ = device_->queue();
  Idle idle_;
  std::unique_ptr<Meter> meter_ = meter(idle_, *device_, 1, 4);
};

TEST_F(Metered, CountsWhatGoesToOtherRanks) {
  meter_->all_gather(queue_, Channel::statistics, nullptr, nullptr, 10);
  meter_->all_gather(device::Queue(), Channel::statistics, nullptr, nullptr, 10);  // Only traced.
  meter_->exchange(queue_, Channel::gradients,
                   std::array{Send{0, nullptr, 7}, Send{1, nullptr, 1000}}, {});
  meter_->all_reduce(queue_, Channel::gradients, nullptr, 100, DType::f32);
  const auto [statistics, gradients] = meter_->usage();
  EXPECT_EQ(statistics.collectives, 1);
  EXPECT_EQ(statistics.bytes, 30);
  EXPECT_EQ(gradients.collectives, 2);
  EXPECT_EQ(gradients.bytes, 7 + 600);
}

TEST_F(Metered, LeavesOutTheGradientTimeThatBackwardHides) {
  std::chrono::steady_clock::time_point backward_ends;
  idle_.work = [&] {
    std::this_thread::sleep_for(30ms);
    backward_ends = std::chrono::steady_clock::now();
    meter_->all_gather(queue_, Channel::statistics, nullptr, nullptr, 10);
    std::this_thread::sleep_for(5ms);
  };
  meter_->all_reduce(queue_, Channel::gradients, nullptr, 1, DType::f32);
  const std::chrono::duration<double> since = std::chrono::steady_clock::now() - backward_ends;
  EXPECT_GE(meter_->usage().gradients.seconds, 0.005);
  EXPECT_LE(meter_->usage().gradients.seconds, since.count());
}

}  // namespace
}  // namespace lockstep::comm
