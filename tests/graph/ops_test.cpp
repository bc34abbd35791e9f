#include "graph/models.hpp"
#include "support/op_suite.hpp"

namespace lockstep::testing {
namespace {

using graph::Graph;
using graph::Value;

/// `op` applied to trainable samples of `shape`.
NamedModel unary(const std::string& name, const Shape& shape,
                 const std::function<Value(Graph&, Value)>& op) {
  return {name, [=](Graph& g) { return loss_of(g, op(g, trainable_samples(g, "x", shape))); }};
}

NamedModel conv(const std::string& name, const Shape& image, const Shape& weight,
                graph::ConvOptions options) {
  return unary(name, image, [=](Graph& g, Value x) {
    return convolution(g, x, parameter(g, "w", weight, 0.3), options);
  });
}

NamedModel pool(const std::string& name, const Shape& image, graph::PoolWindow window) {
  return unary(name, image, [=](Graph& g, Value x) { return max_pool(g, x, window); });
}

NamedModel smoothed(const std::string& name, Index classes, graph::Smoothing smoothing) {
  return {name, [=](Graph& g) {
            const Value logits = cast(g, trainable_samples(g, "x", {classes}), DType::f32);
            const Value labels = g.input("labels", {DType::i32, {g.batch()}});
            return mean(g, cross_entropy(g, logits, labels, 0.3F, smoothing));
          }};
}

Value whole_batch_loss(Graph& g) {
  const Value logits = gather(g, cast(g, trainable_samples(g, "x", {4}), DType::f32));
  return mean(g, cross_entropy(g, logits, gather(g, g.input("labels", {DType::i32, {g.batch()}}))));
}

Value shared_weight(Graph& g, Value x) {
  const Value weight = parameter(g, "w", {4, 3, 3, 4}, 0.2);
  return convolution(g, relu(g, convolution(g, x, weight, {.padding = 1})), weight);
}

/// One parameter whose gradient comes both in parts per lane and whole.
Value penalised_weight(Graph& g) {
  const Value weight = parameter(g, "w", {3, 5});
  return add(g, loss_of(g, linear(g, trainable_samples(g, "x", {5}), weight)),
             mean(g, relu(g, weight)));
}

// Channel counts of 8 and 16 take the kernels' wide path, and the others the scalar one.
std::vector<NamedModel> models() {
  const auto plain_norm = [](Graph& g, Value x) { return norm(g, "n", x); };
  return {
      unary("Relu", {7}, graph::relu),
      unary("Scale", {8}, [](Graph& g, Value x) { return scale(g, x, -1.5F); }),
      unary("Add", {3, 5},
            [](Graph& g, Value x) {
              return add(g, add(g, x, trainable_samples(g, "y", {3, 5})), x);
            }),
      unary("Bias", {2, 3, 5},
            [](Graph& g, Value x) { return add_bias(g, x, parameter(g, "b", {5})); }),
      unary("Linear", {9},
            [](Graph& g, Value x) { return linear(g, x, parameter(g, "w", {7, 9}, 0.3)); }),
      conv("Conv3x3", {5, 4, 8}, {8, 3, 3, 8}, {.padding = 1}),
      conv("ConvStem", {9, 7, 3}, {5, 7, 7, 3}, {.stride = 2, .padding = 3}),
      conv("ConvPointwise", {3, 2, 8}, {16, 1, 1, 8}, {}),
      conv("ConvStridedPointwise", {5, 4, 6}, {7, 1, 1, 6}, {.stride = 2}),
      conv("ConvGrouped", {4, 5, 6}, {4, 3, 1, 3}, {.groups = 2}),
      conv("ConvDepthwise", {5, 5, 8}, {8, 3, 3, 1}, {.stride = 2, .padding = 1, .groups = 8}),
      unary("SharedWeight", {4, 4, 4}, shared_weight),
      {"PenalisedWeight", penalised_weight},
      unary("BatchNorm", {3, 2, 8}, plain_norm),
      unary("BatchNormOfManyTiles", {20, 15, 5}, plain_norm),
      unary("BatchNormOfFeatures", {37}, plain_norm),
      unary("BatchNormFrozen", {3, 2, 5},
            [](Graph& g, Value x) { return relu(g, norm(g, "n", x, {.frozen = true})); }),
      unary("BatchNormPlusItsInput", {3, 2, 8},
            [](Graph& g, Value x) { return add(g, x, norm(g, "n", x)); }),
      {"ResidualBlocks", residual_network(8)},
      {"ResidualBlocksOfOddWidth", residual_network(5)},
      pool("MaxPool", {7, 6, 8}, {.size = 3, .stride = 2, .padding = 1}),
      pool("MaxPoolCeil", {6, 4, 3}, {.size = 3, .stride = 2, .ceil = true}),
      pool("MaxPoolOverlapping", {5, 4, 2}, {.size = 5, .stride = 1, .padding = 2}),
      unary("AveragePool", {3, 2, 16}, graph::global_average_pool),
      smoothed("CrossEntropyOverAll", 5, graph::Smoothing::all_classes),
      smoothed("CrossEntropyOverOthers", 131, graph::Smoothing::other_classes),
      {"Gather", whole_batch_loss},
  };
}

INSTANTIATE_TEST_SUITE_P(, Op, ::testing::ValuesIn(models()), ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, OpOnCuda, ::testing::ValuesIn(models()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace lockstep::testing
