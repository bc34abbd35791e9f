#include <cmath>

#include <gmock/gmock.h>

#include "lockstep/base/random.hpp"
#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/token_ops.hpp"

#include "graph/dependencies.hpp"
#include "graph/models.hpp"
#include "support/throws.hpp"

namespace lockstep::testing {
namespace {

using graph::Graph;
using graph::Value;

struct RandomLaunches {
  std::vector<graph::Buffer> buffers;
  std::vector<graph::LoweredLaunch> launches{60};

  explicit RandomLaunches(Index seed) {
    Random random(seed, 0, 0, "test");
    for (int i = 0; i < 40; ++i) {
      const Index bytes = 1 + random.below(3000);
      buffers.push_back({.bytes = static_cast<std::size_t>(bytes)});
      const Index first = random.below(50);
      for (int use = 0; use < 4; ++use) {
        const Index begin = random.below(bytes);
        launches[first + random.below(10)].accesses.push_back(
            {i, {begin, begin + 1 + random.below(bytes - begin)}, random.chance(0.5)});
      }
    }
  }
};

bool overlap(Range a, Range b) {
  return a.begin < b.end && b.begin < a.end;
}

Range placed(const graph::MemoryPlan& memory, int buffer, Range bytes) {
  const auto offset = static_cast<Index>(memory.offsets[buffer]);
  return {offset + bytes.begin, offset + bytes.end};
}

TEST(Plan, AttentionsMemoryGrowsWithTheTokensAndNotTheirSquare) {
  const auto bytes = [](Index tokens) {
    const Model model = [=](Graph& g) {
      return mean(g, attention(g, trainable_samples(g, "x", {tokens, 24}), 1));
    };
    return static_cast<double>(Bench(model, {}).plan().arena_bytes());
  };
  EXPECT_LE(bytes(8192), 4 * bytes(2048));
}

TEST(Plan, AReshapeCostsNoLaunch) {
  const auto launches = [](const Shape& shape) {
    const Model model = [&](Graph& g) {
      return mean(g, reshape(g, relu(g, trainable_samples(g, "x", {4, 6})), shape));
    };
    return Bench(model, {}).launch_names();
  };
  EXPECT_EQ(launches({6, 2, 12}), launches({6, 4, 6}));
}

TEST(MemoryPlan, KeepsLiveBuffersApartAndReusesTheRest) {
  for (Index seed = 0; seed < 30; ++seed) {
    const RandomLaunches random(seed);
    const graph::MemoryPlan memory = plan_memory(random.buffers, random.launches, false);
    const auto whole = [&](int i) {
      return placed(memory, i, {0, static_cast<Index>(random.buffers[i].bytes)});
    };
    std::size_t total = 0;
    for (int a = 0; a < std::ssize(random.buffers); ++a) {
      total += random.buffers[a].bytes;
      ASSERT_LE(whole(a).end, memory.bytes);
      for (int b = 0; b < a; ++b) {
        ASSERT_FALSE(overlap(memory.lifetimes[a], memory.lifetimes[b]) &&
                     overlap(whole(a), whole(b)));
      }
    }
    EXPECT_LT(memory.bytes, total / 2);
  }
}

bool conflict(const graph::MemoryPlan& memory, const graph::LoweredLaunch& first,
              const graph::LoweredLaunch& second) {
  for (const graph::Access& a : first.accesses) {
    for (const graph::Access& b : second.accesses) {
      if ((a.writes || b.writes) &&
          overlap(placed(memory, a.buffer, a.bytes), placed(memory, b.buffer, b.bytes))) {
        return true;
      }
    }
  }
  return false;
}

TEST(Dependencies, OrderEveryConflictAndNothingElse) {
  for (Index seed = 0; seed < 30; ++seed) {
    const auto [buffers, launches] = RandomLaunches(seed);
    const graph::MemoryPlan memory = plan_memory(buffers, launches, false);
    const auto after = find_dependencies(buffers, launches, memory, false);
    std::vector<std::uint64_t> ancestors(launches.size());
    for (std::size_t i = 0; i < launches.size(); ++i) {
      for (const std::size_t j : after[i]) {
        ASSERT_TRUE(conflict(memory, launches[j], launches[i]));
        ancestors[i] |= ancestors[j] | std::uint64_t{1} << j;
      }
      for (std::size_t j = 0; j < i; ++j) {
        ASSERT_TRUE((ancestors[i] >> j & 1U) != 0 || !conflict(memory, launches[j], launches[i]));
      }
    }
  }
}

struct ForwardOnly final : graph::Op {
  std::string_view name() const override { return "forward_only"; }
  void lower(graph::Lowering& /*lower*/, const graph::Node& /*node*/) const override {}
};

TEST(Graph, NamesWhatDoesNotFit) {
  const auto build = [](const Model& model) { return [=] { Bench(model, {}); }; };
  EXPECT_THAT(build([](Graph& g) {
                return linear(g, trainable_samples(g, "x", {4}), parameter(g, "w", {2, 5}));
              }),
              throws_with<Failure>("linear needs", "fp32[6, 4] per sample", "[2, 5] replicated"));
  EXPECT_THAT(build([](Graph& g) {
                const Value x = trainable_samples(g, "x", {4});
                return loss_of(g, emit(g, ForwardOnly{}, {x}, g.type(x)));
              }),
              throws_with<Failure>("forward_only, which has no derivative"));
}

TEST(Graph, LetsANanReachTheLoss) {
  const Model model = [](Graph& g) {
    const Value x = relu(g, g.input("x", {DType::f32, {g.batch(), 2, 2, 1}}));
    return loss_of(g, add_bias(g, max_pool(g, x, {}), parameter(g, "b", {1})));
  };
  Bench bench(model, {});
  std::vector<float> values(24, 1);
  values[1] = NAN;
  bench.plan().set("x", Tensor::from_floats({6, 2, 2, 1}, values));
  EXPECT_TRUE(std::isnan(bench.step()));
}

TEST(Graph, GivesAnUnusedParameterNoGradient) {
  const Model model = [](Graph& g) {
    parameter(g, "unused", {3});
    return loss_of(g, trainable_samples(g, "x", {4}));
  };
  EXPECT_EQ(run_model(model, {.ranks = 2, .steps = 2}).at("gradient/unused"),
            Tensor::zeros(DType::f32, {3}));
}

TEST(State, IsReadAndWrittenInPyTorchOrder) {
  const Model model = [](Graph& g) {
    const Value x = g.input("x", {DType::f32, {g.batch(), 1, 2, 3}});
    return mean(g, convolution(g, x, parameter(g, "w", {1, 1, 2, 3})));
  };
  Bench bench(model, {.batch = 1, .lanes = 1});
  const Tensor oihw = Tensor::from_floats({1, 3, 1, 2}, std::vector<float>{1, 2, 3, 4, 5, 6});
  bench.state().write({{"model/w", oihw}});
  EXPECT_EQ(bench.state().read().at("model/w"), oihw);
  // Channel 0 of the second pixel.
  bench.plan().set("x", Tensor::from_floats({1, 1, 2, 3}, std::vector<float>{0, 0, 0, 1, 0, 0}));
  EXPECT_EQ(bench.step(), 2);
  EXPECT_THAT([&] { bench.state().write({{"model/w", Tensor::zeros(DType::f32, {6})}}); },
              throws_with<BadInput>("model/w", "[6]", "[1, 3, 1, 2]"));
}

}  // namespace
}  // namespace lockstep::testing
