#include <set>
#include <vector>

#include "lockstep/comm/transport.hpp"

#include "support/cuda.hpp"
#include "support/world.hpp"

namespace lockstep::comm {
namespace {

using testing::world;
using CudaTransport = testing::CudaTest;

constexpr Index kFloats = 1001;
constexpr std::size_t kBytes = kFloats * sizeof(float);

// One test, since connecting takes seconds.
TEST_F(CudaTransport, MovesAndAddsOnBothChannelsEagerlyAndInReplay) {
  const int rank = world().rank();
  const int ranks = world().size();
  const auto gpu = device::open_cuda(world().local_rank());
  const auto transport = connect(world(), *gpu);

  // Parts of kFloats floats: one from each rank, one from the left, one from itself, and the sum.
  const device::Memory memory = gpu->allocate((ranks + 3) * kBytes);
  const auto part = [&](int index) { return memory.get() + index * kBytes; };
  const int left = (rank + ranks - 1) % ranks;
  const std::vector<Send> sends{{(rank + 1) % ranks, part(rank), kBytes}, {rank, part(0), kBytes}};
  const std::vector<Receive> receives{{left, part(ranks), kBytes}, {rank, part(ranks + 1), kBytes}};
  const auto gather = [&](const device::Queue& queue) {
    transport->all_gather(queue, Channel::statistics, part(rank), part(0), kBytes);
  };
  const auto pass_on = [&](const device::Queue& queue) {
    transport->exchange(queue, Channel::gradients, sends, receives);
  };
  const auto add = [&](const device::Queue& queue) {
    transport->all_reduce(queue, Channel::statistics, part(ranks + 2), kFloats, DType::f32);
  };
  const std::size_t before_add = transport->asynchronous() ? 0 : 1;
  const auto program = gpu->compile({{"gather", device::Stream::main, {}, gather, true},
                                     {"pass on", device::Stream::exchange, {0}, pass_on, true},
                                     {"add", device::Stream::main, {before_add}, add, true}});

  for (int run = 1; run <= 4; ++run) {
    const auto value_of = [&](int owner) { return static_cast<float>(run * (owner + 1)); };
    const std::vector<float> own(kFloats, value_of(rank));
    gpu->upload(part(rank), std::as_bytes(std::span(own)));
    gpu->upload(part(ranks + 2), std::as_bytes(std::span(own)));
    program->run();

    std::vector<float> expected;
    for (int owner = 0; owner < ranks; ++owner)
      expected.insert(expected.end(), kFloats, value_of(owner));
    expected.insert(expected.end(), kFloats, value_of(left));
    expected.insert(expected.end(), kFloats, value_of(0));
    expected.insert(expected.end(), kFloats, value_of(ranks) * static_cast<float>(ranks) / 2);
    std::vector<float> actual(expected.size());
    gpu->download(std::as_writable_bytes(std::span(actual)), memory.get());
    EXPECT_TRUE(actual == expected) << "run " << run << " over " << transport->describe();
  }

  // Graph mixing is off, so this launch from the host has to wait for the replay.
  program->run();
  gather(gpu->queue());
  gpu->synchronize();
}

TEST_F(CudaTransport, TakesItsMemoryWhenItConnectsAndNoMoreThanPlanned) {
  const auto gpu = device::open_cuda(world().local_rank());
  const auto gpus = world().all_gather(gpu->info().uuid);
  if (!gpu->info().simulated && std::set(gpus.begin(), gpus.end()).size() < gpus.size()) {
    GTEST_SKIP() << "it needs a GPU for each rank";
  }
  const std::size_t part = std::size_t{4} << 20U;
  const device::Memory memory = gpu->allocate(2 * part * world().size());
  const std::size_t before = gpu->free_bytes(1);
  const auto transport = connect(world(), *gpu);
  const std::size_t connected = gpu->free_bytes(1);
  EXPECT_LE(before - connected, gpu_buffer_bytes(world().size()));

  std::vector<Send> sends;
  std::vector<Receive> receives;
  for (int peer = 0; peer < world().size(); ++peer) {
    sends.push_back({peer, memory.get() + 2 * peer * part, part});
    receives.push_back({peer, memory.get() + (2 * peer + 1) * part, part});
  }
  for (const Channel channel : {Channel::statistics, Channel::gradients}) {
    transport->exchange(gpu->queue(), channel, sends, receives);
    transport->all_gather(gpu->queue(), channel, memory.get() + world().rank() * part, memory.get(),
                          part);
    transport->all_reduce(gpu->queue(), channel, memory.get(), kFloats, DType::f32);
  }
  gpu->synchronize();
  EXPECT_EQ(gpu->free_bytes(1), connected);
}

}  // namespace
}  // namespace lockstep::comm
