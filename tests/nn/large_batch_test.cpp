// LARS, and many lanes.

#include <array>
#include <cmath>
#include <numeric>

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "lockstep/config/recipe.hpp"
#include "lockstep/nn/optimizer.hpp"

#include "graph/models.hpp"
#include "support/cuda.hpp"
#include "support/thread_ranks.hpp"

namespace lockstep::testing {
namespace {

using graph::Graph;
using graph::Init;
using graph::Role;
using graph::Value;

constexpr float kRate = 3;
constexpr double kTrust = 0.02;
constexpr double kDecay = 0.05;

/// A weight longer than one piece of a norm, a weight of zeros, a bias and a norm.
Value network(Graph& g) {
  const Value x = g.input("x", {g.variables().activation_dtype(), {g.batch(), 301}});
  const Value y = add(g, linear(g, x, parameter(g, "weight", {35, 301}, 0.1)),
                      linear(g, x, g.variable({"weight of zeros", {35, 301}})));
  const Value normed = batch_norm(
      g, y,
      {g.variable({"scale", {35}, Role::norm_scale, Init::constant(1)}),
       g.variable({"shift", {35}, Role::norm_shift, Init::normal(1)}),
       g.variable({"mean", {35}, Role::buffer}), g.variable({"var", {35}, Role::buffer})});
  return loss_of(g, add_bias(g, normed, g.variable({"bias", {35}, Role::bias, Init::normal(1)})));
}

Conditions with_lars(Executor executor, DType dtype = DType::f32) {
  const config::Recipe recipe(
      nn::optimizer_keys(),
      config::parse_yaml("optimizer: {kind: lars, trust: 0.02, weight_decay: 0.05}", "test"), {});
  return {.dtype = dtype,
          .executor = executor,
          .backward = [options = nn::optimizer_options(recipe)](Graph& g, Value loss) {
            return nn::minimize(g, loss, scalar(g, kRate), options).gradients;
          }};
}

std::vector<double> doubles(const Tensor& tensor, double factor = 1) {
  std::vector<double> values;
  for (const float value : tensor.as<float>()) values.push_back(value * factor);
  return values;
}

double length(const std::vector<double>& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

/// MLPerf's reference optimiser, in double precision.
Tensor lars_step(const std::vector<double>& w, const std::vector<double>& g,
                 std::vector<double>& momentum, bool exempt) {
  const double decay = exempt ? 0 : kDecay;
  double rate = kRate;
  if (!exempt && length(w) > 0 && length(g) > 0) {
    rate *= kTrust * length(w) / (length(g) + decay * length(w));
  }
  momentum.resize(w.size());
  std::vector<float> next;
  for (std::size_t i = 0; i < w.size(); ++i) {
    momentum[i] = 0.9 * momentum[i] - rate * (g[i] + decay * w[i]);
    next.push_back(static_cast<float>(w[i] + momentum[i]));
  }
  return Tensor::from_floats({std::ssize(next)}, next);
}

void expect_mlperfs_steps(Executor executor, DType dtype) {
  Bench bench(network, with_lars(executor, dtype));
  const float scale = dtype == DType::f16 ? 128 : 1;
  if (dtype == DType::f16) {
    bench.state().write({{"optimizer/loss_scale", Tensor::from_floats({}, std::array{scale})}});
  }
  std::map<std::string, std::vector<double>> momenta;
  for (int step = 1; step <= 4; ++step) {
    const NamedTensors before = bench.state().read();
    bench.step();
    const NamedTensors after = bench.results();
    for (const std::string name : {"weight", "weight of zeros", "scale", "shift", "bias"}) {
      const Tensor expected = lars_step(doubles(before.at("model/" + name)),
                                        doubles(after.at("gradient/" + name), 1 / scale),
                                        momenta[name], !name.starts_with("weight"));
      EXPECT_LT(largest_relative_error(after, {{"model/" + name, expected}}), 1e-6)
          << name << " in step " << step;
    }
  }
}

using LarsOn = OnEachDevice;
LOCKSTEP_ON_EACH_DEVICE(LarsOn);

TEST_P(LarsOn, TakesMlperfsSteps) {
  expect_mlperfs_steps(GetParam(), DType::f32);
  expect_mlperfs_steps(GetParam(), DType::f16);
}

TEST(Lars, GivesTheSameBitsFrom64LanesOnAnyRanks) {
  Conditions conditions = with_lars(Executor::cpu);
  conditions.batch = 64;
  conditions.lanes = 64;
  conditions.steps = 2;
  const NamedTensors alone = run_model(network, conditions);
  for (const int ranks : {5, 24}) {
    conditions.ranks = ranks;
    EXPECT_EQ(first_difference(run_model(network, conditions), alone), "") << ranks;
  }
}

/// Nearly all of its memory is for weights and gradients: convolutions' per lane, and a replicated
/// one.
Value heavy_network(Graph& g) {
  return add(g, residual_network(256, 2, {1, 1, 3})(g), mean(g, parameter(g, "table", {1 << 19})));
}

TEST(Lanes, MemoryGrowsWithTheirLogarithm) {
  for (const int ranks : {1, 3}) {
    on_thread_ranks(ranks, [&](int rank, comm::Transport& transport) {
      SCOPED_TRACE(fmt::format("rank {} of {}", rank, ranks));
      // Lanes of one shape, so that oneDNN's scratch, which depends on the CPU, is the same in all.
      const auto planned = [&](Index lanes) {
        Bench bench(heavy_network, {.batch = lanes, .lanes = lanes, .ranks = ranks}, rank,
                    &transport);
        return bench.state().bytes() + bench.plan().arena_bytes();
      };
      const std::size_t few = planned(8);
      const std::size_t more = planned(64);
      // In proportion to the lanes, both factors would be near 8.
      EXPECT_LT(more, 3 * few);
      EXPECT_LT(planned(512) - more, 2 * (more - few));
    });
  }
}

}  // namespace
}  // namespace lockstep::testing
