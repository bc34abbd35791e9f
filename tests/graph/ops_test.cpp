#include "lockstep/graph/query_ops.hpp"
#include "lockstep/graph/target_losses.hpp"
#include "lockstep/graph/token_ops.hpp"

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

Value soft_loss(Graph& g) {
  const Value logits = cast(g, trainable_samples(g, "x", {131}), DType::f32);
  // A few classes have most of the targets, as with mixed labels.
  const Value shares = relu(g, g.input("targets", g.type(logits)));
  const Value squares = multiply(g, shares, shares);
  return mean(g, soft_cross_entropy(g, logits, scale(g, multiply(g, squares, squares), 0.01F)));
}

Value binary_loss(Graph& g) {
  const Value logits = cast(g, trainable_samples(g, "x", {5}), DType::f32);
  const auto shares = [&](const char* name) {
    return activate(g, g.input(name, g.type(logits)), graph::Activation::sigmoid);
  };
  const Value present = shares("present");
  return mean(g, binary_cross_entropy(g, logits, present, shares("absent")));
}

Value whole_batch_loss(Graph& g) {
  const Value logits = gather(g, cast(g, trainable_samples(g, "x", {4}), DType::f32));
  return mean(g, cross_entropy(g, logits, gather(g, g.input("labels", {DType::i32, {g.batch()}}))));
}

Value shared_weight(Graph& g, Value x) {
  const Value weight = parameter(g, "w", {4, 3, 3, 4}, 0.2);
  return convolution(g, relu(g, convolution(g, x, weight, {.padding = 1})), weight);
}

/// One launch, once fused.
Value end_of_block(Graph& g, Value x) {
  const Shape shape = g.type(x).shape;
  const Value shortcut = trainable_samples(g, "shortcut", {shape.begin() + 1, shape.end()});
  return relu(g, add(g, norm(g, "n", x), shortcut));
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
      conv("ConvDepthwiseOfManyBands", {12, 11, 3}, {3, 5, 5, 1}, {.padding = 2, .groups = 3}),
      unary("SharedWeight", {4, 4, 4}, shared_weight),
      {"PenalisedWeight", penalised_weight},
      unary("BatchNorm", {3, 2, 8}, plain_norm),
      unary("BatchNormOfManyTiles", {20, 15, 5}, plain_norm),
      unary("BatchNormOfFeatures", {37}, plain_norm),
      unary("BatchNormFrozen", {3, 2, 5},
            [](Graph& g, Value x) { return relu(g, norm(g, "n", x, {.frozen = true})); }),
      unary("BatchNormPlusItsInput", {3, 2, 8},
            [](Graph& g, Value x) { return add(g, x, norm(g, "n", x)); }),
      unary("BatchNormAddRelu", {3, 2, 8}, end_of_block),
      unary("BatchNormAddReluOfOddWidth", {3, 2, 5}, end_of_block),
      // With ReLUs this deep, a step of finite differences would cross several kinks.
      {"ResidualBlocks", residual_network(8, 2, {5, 3, 3}, graph::Activation::swish)},
      {"ResidualBlocksOfOddWidth", residual_network(5, 2, {5, 3, 3}, graph::Activation::swish)},
      pool("MaxPool", {7, 6, 8}, {.size = 3, .stride = 2, .padding = 1}),
      pool("MaxPoolCeil", {6, 4, 3}, {.size = 3, .stride = 2, .ceil = true}),
      pool("MaxPoolOverlapping", {5, 4, 2}, {.size = 5, .stride = 1, .padding = 2}),
      unary("AveragePool", {3, 2, 16}, graph::global_average_pool),
      {"SoftCrossEntropy", soft_loss},
      {"BinaryCrossEntropy", binary_loss},
      smoothed("CrossEntropyOverAll", 5, graph::Smoothing::all_classes),
      smoothed("CrossEntropyOverOthers", 131, graph::Smoothing::other_classes),
      {"Gather", whole_batch_loss},
  };
}

NamedModel deformable(const std::string& name, Index channels, Index stride) {
  return unary(name, {4, 3, channels}, [=](Graph& g, Value x) {
    const Value offsets = trainable_samples(g, "offsets", {3 / stride + 1, 2 / stride + 1, 27});
    return deformable_convolution(g, x, offsets, parameter(g, "w", {4, 3, 3, channels}, 0.4),
                                  {.stride = stride, .padding = 1});
  });
}

NamedModel transposed(const std::string& name, Index outputs) {
  return unary(name, {3, 2, 8}, [=](Graph& g, Value x) {
    return transposed_convolution(g, x, parameter(g, "w", {8, 2, 2, outputs}, 0.3));
  });
}

/// Every activation, side by side.
NamedModel activations(const std::string& name, Index channels, bool after_norm) {
  return unary(name, {2, channels}, [=](Graph& g, Value x) {
    std::vector<Value> parts;
    for (const graph::Activation activation : kActivations) {
      const Value input = after_norm ? norm(g, "n" + std::to_string(parts.size()), x) : x;
      parts.push_back(activate(g, after_norm ? input : scale(g, input, 3), activation));
    }
    return concatenate(g, parts);
  });
}

/// Parts that start at every alignment.
Value rearranged(Graph& g, Value x) {
  return concatenate(g, {slice_channels(g, x, {8, 16}), slice_channels(g, x, {1, 4}), x,
                         slice_channels(g, x, {2, 7})});
}

Value rearranged_weight(Graph& g) {
  const Value cut = slice_rows(g, rearranged(g, parameter(g, "w", {2, 3, 16})), {1, 3});
  const Value flat = reshape(g, cut, {128});
  return mean(g, multiply(g, flat, flat));
}

Value gated(Graph& g, Value x) {
  const Value gate = trainable_samples(g, "gate", {g.type(x).shape.back()});
  return scale_channels(g, x, cast(g, gate, DType::f32));
}

Value dropped_twice(Graph& g, Value x) {
  return dropout(g, drop_block(g, x, {.keep = 0.7F}, 1, "blocks"), 0.3F, 1, "elements");
}

std::vector<NamedModel> image_models() {
  return {
      activations("Activations", 7, false),
      activations("ActivationsAfterNorms", 8, true),
      unary("Multiply", {8},
            [](Graph& g, Value x) { return multiply(g, x, trainable_samples(g, "y", {8})); }),
      unary("StopGradient", {5},
            [](Graph& g, Value x) {
              return multiply(g, x, stop_gradient(g, g.input("y", g.type(x))));
            }),
      unary("ScaleChannels", {3, 2, 8}, gated),
      unary("ScaleOddChannels", {3, 2, 3}, gated),
      unary("ConcatenateAndSlice", {2, 2, 16}, rearranged),
      {"ConcatenateAndSliceReplicated", rearranged_weight},
      unary(
          "SliceRowsAndReshape", {4, 3, 5},
          [](Graph& g, Value x) { return reshape(g, slice_rows(g, x, {1, 3}), {g.batch(), 30}); }),
      unary("Upsample", {2, 3, 8}, [](Graph& g, Value x) { return upsample(g, x, 2); }),
      unary("AveragePoolCeil", {5, 4, 8},
            [](Graph& g, Value x) { return average_pool(g, x, {.ceil = true}); }),
      unary("AveragePoolPadded", {5, 4, 3},
            [](Graph& g, Value x) { return average_pool(g, x, {3, 2, 1}); }),
      unary("DarknetMaxPool", {3, 4, 8},
            [](Graph& g, Value x) { return darknet_max_pool(g, x, 2, 1, 1); }),
      pool("MaxPoolLargerThanTheImage", {8, 3, 8}, {.size = 13, .stride = 1, .padding = 6}),
      unary("GlobalMaxPool", {3, 2, 8}, graph::global_max_pool),
      unary("GlobalMaxPoolOfOddWidth", {3, 2, 5}, graph::global_max_pool),
      transposed("TransposedConv", 8),
      transposed("TransposedConvToOneChannel", 1),
      deformable("Deformable", 8, 1),
      deformable("DeformableStrided", 3, 2),
      unary("DropoutAndDropBlock", {5, 4, 8}, dropped_twice),
      unary("DropoutAndDropBlockOfOddWidth", {5, 2, 3}, dropped_twice),
      unary("Coordinates", {1, 3, 6},
            [](Graph& g, Value x) {
              return append_coordinates(g, x, graph::Coordinates::symmetric);
            }),
  };
}

/// `x` is also the shortcut, so the norm's gradient has another to add.
Value normalised_branch(Graph& g, Value x) {
  const Shape channels{g.type(x).shape.back()};
  const Value sum = cast(g, x, DType::f32);
  const Value normalised = layer_norm(g, sum, parameter(g, "scale", channels),
                                      parameter(g, "shift", channels), 1e-5F, g.type(x).dtype);
  return add_branch(g, sum,
                    {normalised,
                     parameter(g, "bias", channels),
                     channels[0] == 5 ? Value{} : parameter(g, "gamma", channels),
                     {0.3F, 1, "branch"}});
}

NamedModel attended(const std::string& name, const Shape& qkv, Index heads) {
  return unary(name, qkv, [=](Graph& g, Value x) {
    return attention(g, reshape(g, x, g.type(x).shape, graph::Layout::plain), heads);
  });
}

/// Going back, these take the other two forms.
Value two_products(Graph& g, Value x) {
  const Value first = matmul(g, x, trainable_samples(g, "y", {5, 4}));
  return matmul(g, first, trainable_samples(g, "z", {2, 3}), {.left = true, .right = true});
}

Value tokens_with_positions(Graph& g, Value x) {
  const graph::RowMix mix{{{}, {{0, 0.5F}, {2, -1}}, {{2, 2}}, {{1, 1}}}};
  const Value first = broadcast(g, parameter(g, "token", {1, 1, 8}));
  return add(g, concatenate(g, {first, cast(g, x, DType::f32)}, 1),
             broadcast(g, mix_rows(g, parameter(g, "positions", {1, 3, 8}), mix)));
}

/// Five queries with two heads of two points, some of which fall outside the map.
NamedModel deformed(const std::string& name, Index channels) {
  return unary(name, {3, 4, channels}, [](Graph& g, Value map) {
    const Value free = cast(g, trainable_samples(g, "boxes", {5, 4}), DType::f32);
    const Value boxes = activate(g, free, graph::Activation::sigmoid);
    const Value offsets = trainable_samples(g, "offsets", {5, 8});
    return deformable_attention(g, map, {boxes, offsets, trainable_samples(g, "logits", {5, 4})},
                                2);
  });
}

Value best_tokens(Graph& g, Value x) {
  const Value scores = g.input("scores", {g.type(x).dtype, {g.batch(), 7, 3}});
  return gather_tokens(g, x, top_tokens(g, scores, 4));
}

std::vector<NamedModel> token_models() {
  return {
      unary("NormalisedBranch", {3, 48}, normalised_branch),
      unary("NormalisedBranchOfOddWidth", {2, 3, 5}, normalised_branch),
      unary("Perceptron", {3, 8},
            [](Graph& g, Value x) {
              const Value wide = linear(g, x, parameter(g, "w", {16, 8}, 0.5));
              return activate(g, add_bias(g, wide, parameter(g, "b", {16})),
                              graph::Activation::gelu);
            }),
      unary("Softmax", {3, 7}, graph::softmax),
      attended("Attention", {5, 96}, 1),
      attended("AttentionInWindowsWithSmallHeads", {2, 3, 48}, 2),
      unary("AttentionInRuns", {6, 48},
            [](Graph& g, Value x) { return attention_in_runs(g, x, 2, 2); }),
      deformed("DeformableAttention", 16),
      deformed("DeformableAttentionOfOddWidth", 6),
      unary("TopTokens", {7, 8}, best_tokens),
      unary("Matmul", {3, 5}, two_products),
      unary("Transpose", {2, 3, 4}, [](Graph& g, Value x) { return transpose(g, x, 3, 1); }),
      unary("TokensWithPositions", {3, 8}, tokens_with_positions),
      // The indices are 0, 1 and 2, and the last names no token.
      unary("GatherTokens", {2, 8},
            [](Graph& g, Value x) {
              return gather_tokens(g, x, g.input("picks", {DType::i32, {g.batch(), 4}}));
            }),
  };
}

INSTANTIATE_TEST_SUITE_P(Token, Op, ::testing::ValuesIn(token_models()),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Token, OpOnCuda, ::testing::ValuesIn(token_models()),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Image, Op, ::testing::ValuesIn(image_models()),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Image, OpOnCuda, ::testing::ValuesIn(image_models()),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, Op, ::testing::ValuesIn(models()), ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, OpOnCuda, ::testing::ValuesIn(models()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace lockstep::testing
