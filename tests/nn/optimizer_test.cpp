#include "lockstep/nn/optimizer.hpp"

#include <array>

#include <gtest/gtest.h>

#include "graph/models.hpp"
#include "support/cuda.hpp"

// The update rules are compared with PyTorch's in tests/peers/test_training.py.
namespace lockstep::testing {
namespace {

using graph::Graph;
using graph::Value;
using Optimizer = nn::OptimizerOptions::Kind;

Conditions optimized_by(Optimizer kind, DType dtype, int steps, double epsilon = 1e-8) {
  return {.dtype = dtype, .steps = steps, .backward = [=](Graph& g, Value loss) {
            const auto step =
                nn::minimize(g, loss, scalar(g, 0.01F),
                             {.kind = kind, .epsilon = epsilon, .weight_decay = 0.01});
            if (step.skipped) g.output("skipped", step.skipped);
            return step.gradients;
          }};
}

float value_of(Bench& bench, const std::string& name) {
  return bench.results().at(name).to_floats()[0];
}

void set_scalar(Bench& bench, const std::string& path, float value) {
  bench.state().write({{path, Tensor::from_floats({}, std::array{value})}});
}

using OptimizerOn = OnEachDevice;
LOCKSTEP_ON_EACH_DEVICE(OptimizerOn);

TEST_P(OptimizerOn, LearnsToTheSameBitsOnAnyRanks) {
  for (const Optimizer kind : {Optimizer::sgd, Optimizer::adam}) {
    for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
      Conditions conditions = optimized_by(kind, dtype, 12);
      conditions.executor = GetParam();
      const NamedTensors alone = run_model(residual_network(8), conditions);
      EXPECT_LT(alone.at("output/loss").to_floats()[0],
                0.8 * Bench(residual_network(8), conditions).step());
      conditions.ranks = 2;
      EXPECT_EQ(first_difference(run_model(residual_network(8), conditions), alone), "");
    }
  }
}

TEST(Optimizer, LeavesAnUnusedParameterUndecayed) {
  const Model model = [](Graph& g) {
    parameter(g, "unused", {3});
    return loss_of(g, trainable_samples(g, "x", {4}));
  };
  Bench bench(model, optimized_by(Optimizer::adam, DType::f32, 1));
  const NamedTensors before = bench.state().read();
  bench.step();
  EXPECT_EQ(bench.results().at("model/unused"), before.at("model/unused"));
  EXPECT_NE(bench.results().at("model/x"), before.at("model/x"));
}

TEST(LossScale, SkipsAnOverflowAndHalves) {
  Bench bench(residual_network(8), optimized_by(Optimizer::adam, DType::f16, 1));
  set_scalar(bench, "optimizer/loss_scale", 0x1p30F);
  const NamedTensors before = bench.state().read();
  bench.step();
  EXPECT_EQ(value_of(bench, "output/skipped"), 1);
  EXPECT_EQ(value_of(bench, "optimizer/loss_scale"), 0x1p29F);
  for (const char* path : {"model/0a", "optimizer/exp_avg/0a", "optimizer/updates"}) {
    EXPECT_EQ(bench.results().at(path), before.at(path)) << path;
  }
}

TEST(LossScale, DoublesAfterACleanRunAndIsTakenOutOfTheUpdate) {
  Bench scaled(residual_network(8), optimized_by(Optimizer::sgd, DType::f16, 1));
  set_scalar(scaled, "optimizer/loss_scale", 1024);
  set_scalar(scaled, "optimizer/clean_steps", 1999);
  scaled.step();
  EXPECT_EQ(value_of(scaled, "optimizer/loss_scale"), 2048);
  const std::string path = "optimizer/momentum/0a";
  const NamedTensors exact =
      run_model(residual_network(8), optimized_by(Optimizer::sgd, DType::f32, 1));
  EXPECT_LT(largest_relative_error(scaled.results(), {{path, exact.at(path)}}), 0.05);
}

class OptimizerOnCuda : public CudaTest {};

TEST_F(OptimizerOnCuda, AgreesWithTheCpu) {
  for (const Optimizer kind : {Optimizer::sgd, Optimizer::adam, Optimizer::adamw}) {
    // The next norm cancels the shift of a channel whose ReLU is always open. At the usual epsilon,
    // AdamW would take full steps on what rounding leaves of that gradient.
    Conditions conditions = optimized_by(kind, DType::f32, 4, 1e-4);
    const NamedTensors expected = run_model(residual_network(8), conditions);
    conditions.executor = Executor::cuda;
    EXPECT_LT(largest_relative_error(run_model(residual_network(8), conditions), expected), 3e-4);
  }
}

}  // namespace
}  // namespace lockstep::testing
