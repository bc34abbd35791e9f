#include <algorithm>
#include <cmath>
#include <cstring>

#include <gmock/gmock.h>

#include "lockstep/base/random.hpp"
#include "lockstep/base/tree.hpp"

#include "graph/lane_tree.hpp"
#include "graph/models.hpp"
#include "support/scoped_variable.hpp"
#include "support/thread_ranks.hpp"
#include "support/throws.hpp"

namespace lockstep::testing {
namespace {

using graph::Graph;
using graph::Value;

float sum_in_tree(std::span<const float> parts) {
  if (parts.size() == 1) return parts[0];
  const std::size_t left = (parts.size() + 1) / 2;
  return sum_in_tree(parts.first(left)) + sum_in_tree(parts.subspan(left));
}

TEST(Promise, SumsFollowTheLaneTreeOnAnyRanks) {
  for (const Index lanes : {1, 2, 5, 8, 11, 24, 37}) {
    // With x = 1 and a sample a lane, the lanes' parts of both the loss and w's gradient are known.
    std::vector<float> factors(lanes);
    Random random(1, lanes, 0, "test");
    std::ranges::generate(factors,
                          [&] { return random.normal() * std::exp(8 * random.uniform()); });
    std::vector<float> parts = factors;
    for (float& part : parts) part *= 1 / static_cast<float>(lanes);
    const float expected = sum_in_tree(parts);

    const Model model = [](Graph& g) {
      const Value weight = g.variable({"w", {1, 1}, graph::Role::weight, graph::Init::constant(1)});
      return mean(g, linear(g, g.input("x", {DType::f32, {g.batch(), 1}}), weight));
    };
    for (int ranks = 1; ranks <= lanes; ranks += 1 + ranks / 4) {
      on_thread_ranks(ranks, [&](int rank, comm::Transport& transport) {
        Bench bench(model, {.batch = lanes, .lanes = lanes, .ranks = ranks}, rank, &transport);
        const Range mine = even_part(lanes, ranks, rank);
        bench.plan().set("x", Tensor::from_floats({mine.size(), 1}, std::span(factors).subspan(
                                                                        mine.begin, mine.size())));
        EXPECT_EQ(bench.step(), expected) << lanes << " lanes on " << ranks;
        EXPECT_EQ(bench.results().at("gradient/w").as<float>()[0], expected);
      });
    }
  }
}

using PromiseOn = OnEachDevice;
LOCKSTEP_ON_EACH_DEVICE(PromiseOn);

TEST_P(PromiseOn, HoldsForAwkwardShapesAndLaneCounts) {
  for (Index seed = 0; seed < (GetParam() == Executor::cpu ? 12 : 4); ++seed) {
    Random random(seed, 0, 0, "test");
    const Index lanes = 2 + random.below(19);
    const Model model =
        residual_network(1 + random.below(17), 2, {1 + random.below(9), 1 + random.below(6), 3});
    Conditions conditions{.batch = lanes * (1 + random.below(3)),
                          .lanes = lanes,
                          .dtype = seed % 2 == 0 ? DType::f32 : DType::bf16,
                          .executor = GetParam()};
    const NamedTensors alone = run_model(model, conditions);
    conditions.ranks = static_cast<int>(2 + random.below(lanes - 1));
    EXPECT_EQ(first_difference(run_model(model, conditions), alone), "") << "seed " << seed;
  }
}

TEST_P(PromiseOn, HoldsAcrossSeveralBuckets) {
  const Model model = [](Graph& g) {
    Value x = g.input("x", {DType::f32, {g.batch(), 700}});
    x = linear(g, x, parameter(g, "first", {1001, 700}, 0.03));
    return loss_of(g, linear(g, x, parameter(g, "second", {9, 1001}, 0.03)));
  };
  Conditions conditions{.batch = 8, .lanes = 8, .executor = GetParam(), .steps = 2};
  const NamedTensors alone = run_model(model, conditions);
  conditions.ranks = 3;
  EXPECT_EQ(first_difference(run_model(model, conditions), alone), "");
}

/// Makes one collective local: the rank gets its own data in place of the others'.
class LocalAtOnce final : public comm::Transport {
 public:
  LocalAtOnce(comm::Transport& real, int ranks, int victim)
      : real_(&real), ranks_(ranks), victim_(victim) {}

  int calls() const { return calls_; }

  void all_gather(const device::Queue& queue, comm::Channel channel, const void* send,
                  void* receive, std::size_t bytes) override {
    if (calls_++ != victim_) return real_->all_gather(queue, channel, send, receive, bytes);
    for (int i = 0; i < ranks_; ++i) {
      std::memmove(static_cast<std::byte*>(receive) + i * bytes, send, bytes);
    }
  }
  void exchange(const device::Queue& queue, comm::Channel channel,
                std::span<const comm::Send> sends,
                std::span<const comm::Receive> receives) override {
    if (calls_++ != victim_) return real_->exchange(queue, channel, sends, receives);
    for (const auto& receive : receives) std::memmove(receive.data, sends[0].data, receive.bytes);
  }
  void all_reduce(const device::Queue& /*queue*/, comm::Channel /*channel*/, void* /*data*/,
                  Index /*count*/, DType /*dtype*/) override {
    FAIL() << "the library's sum has no fixed order";
  }
  bool asynchronous() const override { return false; }
  std::string describe() const override { return "sabotage"; }

 private:
  comm::Transport* real_;
  int ranks_;
  int victim_;
  int calls_ = 0;
};

TEST(Promise, ComparisonFailsWhenAnyOneReductionIsMadeLocal) {
  const Model model = residual_network(8);
  const NamedTensors alone = run_model(model, {.batch = 8, .lanes = 4});
  int collectives = 0;
  const auto broken_by = [&](int victim) {
    std::array<std::string, 2> differences;
    on_thread_ranks(2, [&](int rank, comm::Transport& transport) {
      LocalAtOnce sabotaged(transport, 2, victim);
      Bench bench(model, {.batch = 8, .lanes = 4, .ranks = 2}, rank, &sabotaged);
      bench.step();
      differences.at(rank) = first_difference(bench.results(), alone);
      if (rank == 0) collectives = sabotaged.calls();
    });
    return differences[0] + differences[1];
  };
  EXPECT_EQ(broken_by(-1), "");
  // Five norms, two of them together, forward and back; the two halves of one bucket. The loss
  // travels with the first of the backward pass.
  EXPECT_EQ(collectives, 4 * 2 + 2);
  for (int victim = 0; victim < collectives; ++victim) EXPECT_NE(broken_by(victim), "") << victim;
}

/// Three chains of norms from one input, with enough parameters for several buckets.
Value wide_branches(Graph& g) {
  const Value x = g.input("x", {DType::f32, {g.batch(), 512}});
  Value sum;
  for (int branch = 0; branch < 3; ++branch) {
    Value y = x;
    for (int layer = 0; layer < 4; ++layer) {
      const std::string name = fmt::format("{}.{}", branch, layer);
      y = norm(g, name, linear(g, y, parameter(g, name, {256, g.type(y).shape[1]}, 0.05)));
    }
    sum = sum ? add(g, sum, y) : y;
  }
  return loss_of(g, sum);
}

/// Rank 0's collectives, as a letter each: s for statistics and g for gradients.
std::string collectives_of(const Model& model, Executor executor) {
  std::string order;
  on_thread_ranks(2, [&](int rank, comm::Transport& transport) {
    Bench bench(model, {.batch = 4, .lanes = 2, .ranks = 2, .executor = executor}, rank,
                &transport);
    for (const graph::TimedLaunch& launch : bench.plan().run_timed()) {
      if (rank > 0 || !launch.collective) continue;
      order += launch.stream == device::Stream::exchange ? 'g' : 's';
    }
  });
  return order;
}

using CollectivesOn = OnEachDevice;
LOCKSTEP_ON_EACH_DEVICE(CollectivesOn);

TEST_P(CollectivesOn, ParallelBranchesShareTheirExchanges) {
  EXPECT_EQ(std::ranges::count(collectives_of(wide_branches, GetParam()), 's'), 2 * 4);
  EXPECT_EQ(
      first_difference(
          run_model(wide_branches, {.batch = 10, .lanes = 5, .ranks = 3, .executor = GetParam()}),
          run_model(wide_branches, {.batch = 10, .lanes = 5, .executor = GetParam()})),
      "");
}

TEST_P(CollectivesOn, OnAGpuStatisticsPassBetweenTheHalvesOfABucket) {
  // The last layer alone fills the first bucket to be complete.
  const Model model = [](Graph& g) {
    Value x = g.input("x", {DType::f32, {g.batch(), 256}});
    for (int layer = 0; layer < 9; ++layer) {
      const std::string name = std::to_string(layer);
      x = norm(g, name, linear(g, x, parameter(g, name, {256, 256}, 0.05)));
    }
    return loss_of(g, x);
  };
  EXPECT_THAT(collectives_of(model, GetParam()),
              ::testing::MatchesRegex(GetParam() == Executor::cpu ? ".*sggs.*" : "s+gs+gs+gg"));
}

TEST(Promise, LanesAsRanksAgreeToRoundingOnly) {
  const Model model = residual_network(8);
  const NamedTensors alone = run_model(model, {.batch = 8, .lanes = 0});
  for (const int ranks : {2, 4}) {
    const NamedTensors spread = run_model(model, {.batch = 8, .lanes = 0, .ranks = ranks});
    EXPECT_LT(largest_relative_error(spread, alone), 2e-5);
    EXPECT_NE(first_difference(spread, alone), "");
  }
}

TEST(Fusion, ChangesNoBitAndSavesLaunches) {
  for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
    Bench fused(residual_network(8), {.dtype = dtype});
    Bench plain(residual_network(8), {.dtype = dtype, .fused = false});
    fused.step();
    plain.step();
    EXPECT_EQ(first_difference(fused.results(), plain.results()), "") << to_string(dtype);
    const std::vector<std::string> launches = fused.launch_names();
    EXPECT_THAT(launches, ::testing::Contains("batch_norm+add+relu").Times(2));
    EXPECT_THAT(launches, ::testing::Each(::testing::Not(::testing::AnyOf("relu", "add"))));
    EXPECT_THAT(plain.launch_names(), ::testing::Contains("relu").Times(4));
  }
}

using FusionOnCuda = CudaTest;

TEST_F(FusionOnCuda, NormsInConvolutionsChangeNoBitAndSaveLaunches) {
  // Odd channels are padded, and other activations keep their passes.
  for (const auto& [channels, activation] : {std::pair(8, graph::Activation::relu),
                                             {5, graph::Activation::relu},
                                             {8, graph::Activation::mish}}) {
    const Model model = residual_network(channels, 3, {9, 8, 3}, activation);
    const Conditions conditions{.dtype = DType::f16, .executor = Executor::cuda};
    Bench fused(model, conditions);
    const ScopedVariable off("LOCKSTEP_FUSION", "0");
    Bench plain(model, conditions);
    fused.step();
    plain.step();
    EXPECT_EQ(first_difference(fused.results(), plain.results()), "") << channels << " channels";
    EXPECT_THAT(plain.launch_names(), ::testing::Contains("batch_norm.moments").Times(7));
    const std::vector<std::string> launches = fused.launch_names();
    EXPECT_THAT(launches, ::testing::Not(::testing::Contains("batch_norm.moments")));
    if (activation != graph::Activation::relu) continue;
    // Only the last block's sums follow no convolution.
    EXPECT_THAT(launches, ::testing::Contains("batch_norm.gradient_sums").Times(1));
    EXPECT_THAT(launches,
                ::testing::Each(::testing::Not(::testing::AnyOf("batch_norm", "batch_norm+relu"))));
  }
}

using RecomputationOn = OnEachDevice;
LOCKSTEP_ON_EACH_DEVICE(RecomputationOn);

TEST_P(RecomputationOn, ChangesNoBitAndSavesMemory) {
  const Model model = residual_network(8, 12, {12, 12, 3});
  Conditions conditions{.dtype = DType::bf16, .executor = GetParam(), .steps = 2};
  const NamedTensors expected = run_model(model, conditions);
  const std::size_t plain_bytes = Bench(model, conditions).plan().arena_bytes();
  // Segments of part of a block, of one block and of several.
  for (const graph::Recomputation how : {graph::Recomputation{1, 0.05}, {0.5, 0.1}, {1, 0.2}}) {
    conditions.ranks = 1;
    conditions.backward = [=](Graph& g, Value loss) {
      graph::Gradients gradients = differentiate(g, loss, scalar(g, 1));
      recompute(g, loss, how);
      return gradients;
    };
    EXPECT_LT(Bench(model, conditions).plan().arena_bytes(), plain_bytes);
    conditions.ranks = 2;
    EXPECT_EQ(first_difference(run_model(model, conditions), expected), "");
  }
}

TEST(BatchNorm, KeepsItsPrecisionUnderALargeMean) {
  constexpr Index kBatch = 512;
  std::vector<float> values(kBatch);
  for (Index i = 0; i < kBatch; ++i)
    values[i] = 1e5F + static_cast<float>(i % 2 * 2 + (i < 256 ? 0 : 4));
  const Model model = [](Graph& g) {
    return loss_of(g, norm(g, "n", g.input("x", {DType::f32, {kBatch, 1}}), {.momentum = 1}));
  };
  Bench bench(model, {.batch = kBatch, .lanes = 4});
  bench.plan().set("x", Tensor::from_floats({kBatch, 1}, values));
  bench.step();
  // E[x^2] - E[x]^2 in fp32 would be off by about a thousand.
  EXPECT_NEAR(bench.results().at("model/n.var").as<float>()[0], 5.0 * kBatch / (kBatch - 1), 1e-4);
}

TEST(Lanes, AreSharedOutAsSubtrees) {
  const comm::Lanes lanes(64, 8, 3);
  EXPECT_THAT(lanes.subtrees_of(0), ::testing::ElementsAre(Range{0, 2}, Range{2, 3}));
  EXPECT_THAT(lanes.subtrees_of(1), ::testing::ElementsAre(Range{3, 4}, Range{4, 6}));
  EXPECT_THAT(lanes.subtrees_of(2), ::testing::ElementsAre(Range{6, 8}));
  EXPECT_EQ(comm::default_lanes(21), 7);
  EXPECT_THAT([] { comm::Lanes(64, 8, 12); },
              throws_with<BadInput>("at most 8 ranks", "lanes=16", "lanes=12 and batch=72"));
  EXPECT_THAT([] { comm::Lanes(64, 6); }, throws_with<BadInput>("lanes=4", "batch=66"));
}

}  // namespace
}  // namespace lockstep::testing
