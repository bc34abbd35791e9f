#include "lockstep/nn/compression.hpp"

#include <array>
#include <cmath>
#include <numeric>

#include <gtest/gtest.h>

#include "lockstep/nn/optimizer.hpp"

#include "graph/models.hpp"
#include "support/backbones.hpp"
#include "support/cuda.hpp"
#include "support/thread_ranks.hpp"

namespace lockstep::testing {
namespace {

using graph::Graph;
using graph::Value;
using Kind = nn::Compression::Kind;
using Vector = std::vector<double>;
using Rows = std::vector<Vector>;

/// Two matrices worth compressing, one of them of awkward size, then a bias and one too small.
Value perceptron(Graph& g) {
  Value x = g.input("x", {g.variables().activation_dtype(), {g.batch(), 80}});
  x = relu(g, linear(g, x, parameter(g, "first", {67, 80}, 0.1)));
  x = linear(g, x, parameter(g, "second", {40, 67}, 0.1));
  x = add_bias(g, x, parameter(g, "bias", {40}));
  return loss_of(g, linear(g, x, parameter(g, "small", {2, 40}, 0.1)));
}

/// At a rate of zero, every step has the same true gradient.
Conditions compressed(Kind kind, Index rank, float rate = 0) {
  return {.batch = 14, .lanes = 7, .backward = [=](Graph& g, Value loss) {
            const auto step = nn::minimize(g, loss, scalar(g, rate), {.compression = {kind, rank}});
            if (step.skipped) g.output("skipped", step.skipped);
            return step.gradients;
          }};
}

NamedTensors true_gradients() {
  NamedTensors results = run_model(perceptron, {.batch = 14, .lanes = 7});
  std::erase_if(results, [](const auto& entry) { return !entry.first.starts_with("gradient/"); });
  return results;
}

Rows rows_of(const float* values, Index rows, Index columns) {
  Rows result;
  for (Index i = 0; i < rows; ++i)
    result.emplace_back(values + i * columns, values + (i + 1) * columns);
  return result;
}

double dot(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

void add_multiple(Vector& sum, double factor, const Vector& term) {
  for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += factor * term[i];
}

/// The paper's algorithms 1 and 2 for one worker, in double precision and with Gram-Schmidt.
struct Reference {
  Rows gradient;
  Rows q;
  Rows error = Rows(gradient.size(), Vector(gradient[0].size()));

  Tensor step() {
    for (std::size_t i = 0; i < error.size(); ++i) add_multiple(error[i], 1, gradient[i]);
    Rows p;
    for (const Vector& direction : q) {
      Vector column;
      for (const Vector& row : error) column.push_back(dot(row, direction));
      for (const Vector& earlier : p) add_multiple(column, -dot(column, earlier), earlier);
      add_multiple(p.emplace_back(column.size()), 1 / std::sqrt(dot(column, column)), column);
    }
    for (std::size_t k = 0; k < q.size(); ++k) {
      std::ranges::fill(q[k], 0);
      for (std::size_t i = 0; i < error.size(); ++i) add_multiple(q[k], p[k][i], error[i]);
    }
    std::vector<float> sent;
    for (std::size_t i = 0; i < error.size(); ++i) {
      Vector row(error[i].size());
      for (std::size_t k = 0; k < q.size(); ++k) add_multiple(row, p[k][i], q[k]);
      add_multiple(error[i], -1, row);
      sent.insert(sent.end(), row.begin(), row.end());
    }
    return Tensor::from_floats({std::ssize(sent)}, sent);
  }
};

void expect_the_papers_steps(Executor executor, int ranks) {
  constexpr Index kRank = 2;
  const NamedTensors truth = true_gradients();
  Conditions conditions = compressed(Kind::powersgd, kRank);
  conditions.executor = executor;
  conditions.ranks = ranks;
  on_thread_ranks(ranks, [&](int rank, comm::Transport& transport) {
    Bench bench(perceptron, conditions, rank, &transport);
    const std::vector<float> q = bench.state().read().at("optimizer/powersgd/q2").to_floats();
    Reference first{rows_of(truth.at("gradient/first").as<float>().data(), 67, 80),
                    rows_of(q.data(), kRank, 80)};
    Reference second{rows_of(truth.at("gradient/second").as<float>().data(), 40, 67),
                     rows_of(q.data() + round_up(kRank * 80, graph::kVariableBlock), kRank, 67)};
    for (int step = 1; step <= 4; ++step) {
      bench.step();
      const NamedTensors results = bench.results();
      const NamedTensors expected{{"gradient/first", first.step()}};
      EXPECT_GT(largest_relative_error(truth, expected), 0.1) << "nothing is lost to feed back";
      // Q is rounded to bf16.
      EXPECT_LT(largest_relative_error(results, expected), 0.03) << step << " on " << ranks;
      EXPECT_LT(largest_relative_error(results, {{"gradient/second", second.step()}}), 0.03);
      for (const char* whole : {"gradient/bias", "gradient/small"}) {
        EXPECT_LT(largest_relative_error(results, {{whole, truth.at(whole)}}), 1e-5);
      }
    }
  });
}

using PowerSgdOn = OnEachDevice;
LOCKSTEP_ON_EACH_DEVICE(PowerSgdOn);

TEST_P(PowerSgdOn, TakesThePapersStepsOnAnyRanks) {
  for (const int ranks : {1, 2, 3}) expect_the_papers_steps(GetParam(), ranks);
}

TEST(PowerSgd, GivesTheSameBitsOnAnyThreadCount) {
  Conditions conditions = compressed(Kind::powersgd, 2, 0.01F);
  conditions.ranks = 2;
  conditions.steps = 3;
  const NamedTensors one = run_model(residual_network(48), conditions);
  conditions.threads = 3;
  EXPECT_EQ(first_difference(run_model(residual_network(48), conditions), one), "");
}

TEST_P(PowerSgdOn, PassesGradientsOfLowerRankAndParametersThatAllGoWhole) {
  // A gradient's rank is at most the batch, 14.
  for (const Index rank : {16, 128}) {
    Conditions conditions = compressed(Kind::powersgd, rank);
    conditions.ranks = 2;
    conditions.steps = 3;
    conditions.executor = GetParam();
    EXPECT_LT(largest_relative_error(run_model(perceptron, conditions), true_gradients()),
              rank == 16 ? 1e-2 : 1e-5);
  }
}

TEST(PowerSgd, RecoversFromAWarmStartOfZerosAndSendsWhatItOwes) {
  Bench bench(perceptron, compressed(Kind::powersgd, 16));
  const std::string path = "optimizer/powersgd/q16";
  bench.state().write({{path, Tensor::zeros(DType::f32, bench.state().shapes().at(path))}});
  bench.step();
  EXPECT_EQ(bench.results().at("gradient/first").to_floats(), std::vector<float>(67UL * 80));
  bench.step();
  Tensor twice = true_gradients().at("gradient/first");
  for (float& value : twice.as<float>()) value *= 2;
  EXPECT_LT(largest_relative_error(bench.results(), {{"gradient/first", twice}}), 1e-2);
}

TEST_P(PowerSgdOn, IsLeftAsItWasByAStepThatOverflows) {
  Conditions conditions = compressed(Kind::powersgd, 2, 0.1F);
  conditions.dtype = DType::f16;
  conditions.ranks = 2;
  conditions.executor = GetParam();
  on_thread_ranks(2, [&](int rank, comm::Transport& transport) {
    const auto run = [&](const std::vector<float>& scales) {
      Bench bench(perceptron, conditions, rank, &transport);
      for (const float scale : scales) {
        // Rank 0 alone overflows.
        const std::array own{rank == 0 ? scale : 256};
        bench.state().write({{"optimizer/loss_scale", Tensor::from_floats({}, own)}});
        bench.step();
        EXPECT_EQ(bench.plan().get("skipped").as<float>()[0], scale > 256 ? 1 : 0);
      }
      NamedTensors results = bench.results();
      results.erase("optimizer/clean_steps");
      return results;
    };
    const NamedTensors clean = run({256, 256});
    EXPECT_EQ(first_difference(run({256, 0x1p30F, 256}), clean), "");
  });
}

TEST(PowerSgd, TakesTheLossScaleOut) {
  Conditions conditions = compressed(Kind::powersgd, 2, 0.1F);
  conditions.steps = 2;
  const std::string path = "optimizer/momentum/first";
  const Tensor expected = run_model(perceptron, conditions).at(path);
  conditions.dtype = DType::f16;
  Bench bench(perceptron, conditions);
  for (const float scale : {1024.0F, 64.0F}) {
    bench.state().write({{"optimizer/loss_scale", Tensor::from_floats({}, std::array{scale})}});
    bench.step();
  }
  EXPECT_LT(largest_relative_error(bench.results(), {{path, expected}}), 0.05);
}

TEST(UnsentGradients, KeepTheirTotalOnAnyRankCount) {
  const auto path = [](int rank) { return "optimizer/powersgd/unsent/" + std::to_string(rank); };
  const auto holding = [](float value) {
    return Tensor::from_floats({2}, std::array{value, -value});
  };
  const NamedTensors saved{{path(0), holding(1)}, {path(1), holding(2)}, {path(2), holding(4)}};
  for (const std::vector<float>& shares :
       std::vector<std::vector<float>>{{7}, {5, 2}, {1, 2, 4}, {1, 2, 4, 0}}) {
    const auto ranks = static_cast<int>(shares.size());
    on_thread_ranks(ranks, [&](int rank, comm::Transport& transport) {
      const auto device = device::open_cpu({});
      graph::Variables variables;
      Graph g(variables, {4, 4, ranks, rank}, graph::Phase::training);
      nn::minimize(g, mean(g, parameter(g, "w", {2})), scalar(g, 1),
                   {.compression = {Kind::powersgd, 1}});
      graph::State state(*device, variables, 0);
      const nn::UnsentGradients unsent(variables, state, *device, g.lanes());
      unsent.restore(saved);
      const NamedTensors all = unsent.gather(transport);
      EXPECT_EQ(all.size(), rank == 0 ? ranks : 0);
      for (int i = 0; i < std::ssize(all); ++i) {
        EXPECT_EQ(all.at(path(i)).to_floats(), holding(shares[i]).to_floats());
      }
    });
  }
}

using Bf16GradientsOn = OnEachDevice;
LOCKSTEP_ON_EACH_DEVICE(Bf16GradientsOn);

TEST_P(Bf16GradientsOn, AreTheTrueOnesToItsPrecision) {
  for (const int ranks : {2, 3, 7}) {
    Conditions conditions = compressed(Kind::bf16, 0);
    conditions.ranks = ranks;
    conditions.executor = GetParam();
    const double error =
        largest_relative_error(run_model(perceptron, conditions), true_gradients());
    EXPECT_LT(error, 0x1p-7);
    EXPECT_GT(error, 0x1p-11);
  }
}

/// Rank 0 of two, with nobody at the other end.
struct CountingTransport final : comm::Transport {
  double bytes = 0;
  int calls = 0;

  void count(comm::Channel channel, std::size_t sent) {
    if (channel != comm::Channel::gradients) return;
    bytes += static_cast<double>(sent);
    ++calls;
  }
  void all_gather(const device::Queue& /*queue*/, comm::Channel channel, const void* /*send*/,
                  void* /*receive*/, std::size_t size) override {
    count(channel, size);
  }
  void exchange(const device::Queue& /*queue*/, comm::Channel channel,
                std::span<const comm::Send> sends,
                std::span<const comm::Receive> /*receives*/) override {
    for (const comm::Send& send : sends) {
      if (send.peer != 0) count(channel, send.bytes);
    }
  }
  void all_reduce(const device::Queue& /*queue*/, comm::Channel /*channel*/, void* /*data*/,
                  Index /*count*/, DType /*dtype*/) override {
    ADD_FAILURE() << "an all-reduce has no fixed order";
  }
  bool asynchronous() const override { return false; }
  std::string describe() const override { return "counting"; }
};

TEST(Compression, CutsTheTrafficOfResNet18) {
  const auto traffic = [](Kind kind) {
    const Model model = [](Graph& g) {
      const Value images = g.input("x", {DType::f32, {2, 16, 16, 3}});
      const auto resnet = backbone_named("resnet18", {"model.last_stride=1"});
      return loss_of(g, resnet->build(nn::Scope(g), images).back().value);
    };
    CountingTransport transport;
    const auto backward = compressed(kind, 16).backward;
    Bench(model, {.batch = 2, .lanes = 2, .ranks = 2, .backward = backward}, 0, &transport).step();
    return std::pair{transport.bytes / (11'176'512 * 4), transport.calls};
  };
  EXPECT_NEAR(traffic(Kind::bf16).first, 0.5, 0.001);
  const auto [share, messages] = traffic(Kind::powersgd);
  EXPECT_NEAR(share, 0.03, 0.002);
  EXPECT_EQ(messages, 4);
}

}  // namespace
}  // namespace lockstep::testing
