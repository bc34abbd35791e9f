#include <algorithm>
#include <cmath>

#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/device/kernels/math.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "graph/models.hpp"

namespace lockstep::testing {
namespace {

using graph::Activation;
using graph::Graph;
using graph::Value;
using ::testing::Contains;
using ::testing::HasSubstr;

/// The largest error in units in the last place, over floats of every size from `low` to `high`.
double worst_error(float (*ours)(float), double (*exact)(double), float low, float high) {
  double worst = 0;
  Random random(1, 0, 0, "test");
  for (int i = 0; i < 40000; ++i) {
    const float x = i % 2 == 0 ? bit_cast<float>(static_cast<std::uint32_t>(random.bits()))
                               : static_cast<float>(random.uniform(-20, 20));
    if (std::isnan(x) || x < low || x > high) continue;
    const float nearest = std::abs(static_cast<float>(exact(x)));
    const double error = std::abs(ours(x) - exact(x)) / (std::nextafter(nearest, 3e38F) - nearest);
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  return worst;
}

TEST(Math, IsWithinAFewUnitsInTheLastPlace) {
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  const auto softplus = [](double x) { return x > 99 ? x : std::log1p(std::exp(x)); };
  EXPECT_LT(worst_error(device::exp, std::exp, -1e38F, 88), 1.5);
  EXPECT_LT(worst_error(device::log, std::log, 1e-45F, 1e38F), 1.5);
  EXPECT_LT(worst_error(device::log1p, std::log1p, -0.9999F, 1e38F), 2);
  EXPECT_LT(worst_error(device::tanh, std::tanh, -1e38F, 1e38F), 3);
  EXPECT_LT(worst_error(device::sigmoid, sigmoid, -87, 1e38F), 3);
  EXPECT_LT(worst_error(device::softplus, softplus, -1e38F, 1e38F), 3);
}

TEST(Math, HasTheUsualLimitsAndPassesNaN) {
  EXPECT_EQ(device::exp(-INFINITY), 0);
  EXPECT_EQ(device::exp(0), 1);
  EXPECT_EQ(device::exp(89), INFINITY);
  EXPECT_EQ(device::log(0), -INFINITY);
  EXPECT_EQ(device::log(1), 0);
  EXPECT_EQ(device::log(INFINITY), INFINITY);
  EXPECT_EQ(device::log1p(-1), -INFINITY);
  EXPECT_EQ(device::log1p(INFINITY), INFINITY);
  EXPECT_EQ(device::sigmoid(-INFINITY), 0);
  EXPECT_EQ(device::sigmoid(INFINITY), 1);
  EXPECT_EQ(device::tanh(-INFINITY), -1);
  EXPECT_TRUE(std::isnan(device::log(-1)));
  for (const auto function :
       {device::exp, device::log, device::log1p, device::sigmoid, device::softplus, device::tanh}) {
    EXPECT_TRUE(std::isnan(function(NAN)));
  }
  for (const Activation activation : kActivations) {
    EXPECT_TRUE(std::isnan(activate(NAN, activation))) << to_string(activation);
  }
}

TEST(Activation, VectorKernelsGiveTheBitsOfTheHostFunction) {
  for (const Activation activation : kActivations) {
    const NamedTensors results = run_model(
        [=](Graph& g) {
          const Value x = scale(g, trainable_samples(g, "x", {64}), 8);
          const Value y = activate(g, x, activation);
          g.output("x", x);
          g.output("y", y);
          return loss_of(g, y);
        },
        {});
    std::vector<float> expected = results.at("output/x").to_floats();
    for (float& x : expected) x = activate(x, activation);
    EXPECT_EQ(results.at("output/y").to_floats(), expected) << to_string(activation);
  }
}

TEST(Activation, BatchNormAbsorbsItWithoutChangingABit) {
  for (const Activation activation : kActivations) {
    const Model model = [=](Graph& g) {
      const Value x = activate(g, norm(g, "a", trainable_samples(g, "x", {3, 5, 8})), activation);
      const Value y = activate(g, add(g, norm(g, "b", x), x), activation);
      return loss_of(g, activate(g, norm(g, "c", slice_channels(g, y, {0, 5})), activation));
    };
    EXPECT_THAT(Bench(model, {}).launch_names(),
                Contains("batch_norm+" + std::string(to_string(activation))).Times(2));
    for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
      EXPECT_EQ(first_difference(run_model(model, {.dtype = dtype}),
                                 run_model(model, {.dtype = dtype, .fused = false})),
                "")
          << to_string(activation) << " in " << to_string(dtype);
    }
  }
}

/// Trainable samples whose elements are all `value`.
Value filled(Graph& g, const Shape& shape, double value) {
  const Value bias =
      g.variable({"b", {shape.back()}, graph::Role::bias, graph::Init::constant(value)});
  return add_bias(g, scale(g, trainable_samples(g, "zeros", shape), 0), bias);
}

using Dropper = std::function<Value(Graph&, Value)>;
constexpr Index kSide = 20;
constexpr Index kChannels = 24;

/// What `drop` makes of images of ones.
std::vector<float> dropped(const Dropper& drop, float step = 0) {
  Bench bench(
      [&](Graph& g) {
        const Value y = drop(g, filled(g, {kSide, kSide, kChannels}, 1));
        g.output("y", y);
        return mean(g, y);
      },
      {});
  bench.plan().set("step", Tensor::from_floats({}, {&step, 1}, DType::i32));
  bench.step();
  return bench.plan().get("y").to_floats();
}

Dropper dropout_of(std::uint64_t seed, const std::string& purpose) {
  return [=](Graph& g, Value x) { return dropout(g, x, 0.25F, seed, purpose); };
}

double share_of_zeros(const std::vector<float>& y) {
  return static_cast<double>(std::ranges::count(y, 0)) / static_cast<double>(y.size());
}

TEST(Dropout, DrawsAreIndependentAcrossSeedsStepsPurposesSamplesAndElements) {
  const std::vector<float> y = dropped(dropout_of(1, "a"));
  EXPECT_NEAR(share_of_zeros(y), 0.25, 0.01);
  EXPECT_EQ(std::ranges::count(y, 0) + std::ranges::count(y, 1 / 0.75F), y.size());
  const auto shifted = [&](Index by) {
    std::vector<float> other = y;
    std::ranges::rotate(other, other.begin() + by);
    return other;
  };
  for (std::vector<float> other :
       {dropped(dropout_of(2, "a")), dropped(dropout_of(1, "b")), dropped(dropout_of(1, "a"), 1),
        shifted(kSide * kSide * kChannels), shifted(1), shifted(2), shifted(8)}) {
    std::ranges::transform(other, y, other.begin(), std::plus{});
    EXPECT_NEAR(share_of_zeros(other), 0.25 * 0.25, 0.005);
  }
}

TEST(DropBlock, ZeroesWholeSquaresAndKeepsTheSumOfTheBatch) {
  const std::vector<float> y =
      dropped([](Graph& g, Value x) { return drop_block(g, x, {}, 1, "a"); });
  const auto kept = std::ssize(y) - std::ranges::count(y, 0);
  const auto factor = static_cast<float>(static_cast<double>(y.size()) / static_cast<double>(kept));
  EXPECT_EQ(std::ranges::count(y, factor), kept);
  // A side's windows cover 58 pixels, not 60.
  const double seed_chance = 0.1 / 9 * std::pow(20.0 / 18, 2);
  EXPECT_NEAR(share_of_zeros(y), 1 - std::pow(1 - seed_chance, std::pow(58.0 / 20, 2)), 0.012);

  const auto around = [](Index i, const auto& visit) {
    const Index row = i / kChannels / kSide % kSide;
    const Index column = i / kChannels % kSide;
    for (Index r = std::max<Index>(row - 1, 0); r < std::min(row + 2, kSide); ++r) {
      for (Index c = std::max<Index>(column - 1, 0); c < std::min(column + 2, kSide); ++c) {
        visit(i + ((r - row) * kSide + c - column) * kChannels);
      }
    }
  };
  std::vector<float> squares(y.size(), factor);
  for (Index i = 0; i < std::ssize(y); ++i) {
    float sum = 0;
    around(i, [&](Index j) { sum += y[j]; });
    if (sum == 0) around(i, [&](Index j) { squares[j] = 0; });
  }
  EXPECT_EQ(y, squares);
}

using ImageOpsOn = OnEachDevice;
LOCKSTEP_ON_EACH_DEVICE(ImageOpsOn);

TEST_P(ImageOpsOn, RecomputationChangesNoBit) {
  const Model model = [](Graph& g) {
    Value x = trainable_samples(g, "x", {6, 5, 8});
    for (const std::string name : {"a", "b", "c", "d"}) {
      x = dropout(g, drop_block(g, x, {}, 1, name), 0.2F, 2, name);
      x = append_coordinates(g, x, graph::Coordinates::paddle);
      const Value offsets = convolution(g, x, parameter(g, name + "o", {27, 1, 1, 10}, 0.3));
      x = deformable_convolution(g, x, offsets, parameter(g, name, {8, 3, 3, 10}), {.padding = 1});
      x = activate(g, norm(g, name, x), Activation::mish);
    }
    return loss_of(g, x);
  };
  Conditions again{.ranks = 2, .executor = GetParam()};
  const NamedTensors kept = run_model(model, again);
  again.backward = [](Graph& g, Value loss) {
    graph::Gradients gradients = differentiate(g, loss, scalar(g, 1));
    recompute(g, loss, {.segment_share = 0.4});
    EXPECT_GT(std::ranges::count(g.nodes(), "random_mask",
                                 [](const graph::Node& node) { return node.op->name(); }),
              8);
    return gradients;
  };
  EXPECT_EQ(first_difference(run_model(model, again), kept), "");
}

TEST(ImageOps, AnOffsetThatIsNotANumberReachesTheLossAndAHugeOneReadsZeros) {
  const auto loss_with = [](double offset) {
    const Model model = [=](Graph& g) {
      return mean(
          g, deformable_convolution(g, trainable_samples(g, "x", {3, 3, 2}),
                                    filled(g, {3, 3, 3}, offset), parameter(g, "w", {2, 1, 1, 2})));
    };
    return Bench(model, {}).step();
  };
  EXPECT_TRUE(std::isnan(loss_with(NAN)));
  EXPECT_EQ(loss_with(1e30), 0);
}

class Evaluating : public ::testing::Test {
 protected:
  graph::Variables variables_;
  Graph g_{variables_, {2, 1}, graph::Phase::evaluation};
  Value x_ = g_.input("x", {DType::f32, {2, 4, 3, 8}});
};

TEST_F(Evaluating, NothingIsDropped) {
  EXPECT_EQ(dropout(g_, x_, 0.5F, 1, "a"), x_);
  EXPECT_EQ(drop_block(g_, x_, {}, 1, "a"), x_);
}

TEST_F(Evaluating, OperandsThatDoNotFitAreRefusedWithTheirTypes) {
  const Value weight = parameter(g_, "w", {4, 3, 3, 8});
  const std::vector<std::function<void()>> misfits{
      [&] { concatenate(g_, {x_, slice_rows(g_, x_, {0, 2})}); },
      [&] { slice_channels(g_, x_, {4, 9}); },
      [&] { slice_rows(g_, x_, {2, 2}); },
      [&] { reshape(g_, x_, {2, 95}); },
      [&] { upsample(g_, x_, 0); },
      [&] { average_pool(g_, x_, {.size = 4}); },
      [&] { max_pool(g_, x_, {.stride = 0}); },
      [&] { darknet_max_pool(g_, x_, 2, 1, 4); },
      [&] { scale_channels(g_, x_, x_); },
      [&] { transposed_convolution(g_, x_, weight); },
      [&] { deformable_convolution(g_, x_, x_, weight, {.padding = 1}); },
      [&] { dropout(g_, x_, 1, 1, "a"); },
      [&] { drop_block(g_, x_, {.size = 2}, 1, "a"); },
  };
  for (const auto& misfit : misfits) {
    EXPECT_THAT(misfit, ::testing::ThrowsMessage<Failure>(HasSubstr("[2, 4, 3, 8]")));
  }
}

}  // namespace
}  // namespace lockstep::testing
