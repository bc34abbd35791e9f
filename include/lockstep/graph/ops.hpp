#pragma once

#include "lockstep/graph/graph.hpp"

/// The ops that models are built from. Images are NHWC. Each appends to `graph`, is differentiable,
/// and throws a Failure that gives the types if its operands do not fit.
namespace lockstep::graph {

/// Of equal types.
Value add(Graph& graph, Value a, Value b);
Value scale(Graph& graph, Value x, float factor);
Value relu(Graph& graph, Value x);
/// Between fp32 and an activation type.
Value cast(Graph& graph, Value x, DType dtype);
/// `bias` is [C], for the last dimension of the sample value `x`.
Value add_bias(Graph& graph, Value x, Value bias);

struct ConvOptions {
  Index stride = 1;
  Index padding = 0;
  Index groups = 1;
};

/// `weight` is [out, height, width, in / groups].
Value convolution(Graph& graph, Value x, Value weight, const ConvOptions& options = {});
/// `x` is [N, in] and `weight` is [out, in].
Value linear(Graph& graph, Value x, Value weight);

struct BatchNormVariables {
  Value scale;
  Value shift;
  Value running_mean;
  Value running_variance;
};

struct BatchNormOptions {
  float epsilon = 1e-5F;
  float momentum = 0.1F;
  /// Use the running statistics, and leave them alone, even in training.
  bool frozen = false;
};

/// Over all but the last dimension, and always over the global batch.
Value batch_norm(Graph& graph, Value x, const BatchNormVariables& variables,
                 const BatchNormOptions& options = {});

struct PoolWindow {
  Index size = 2;
  Index stride = 2;
  Index padding = 0;
  /// Keep a last window that hangs over the edge.
  bool ceil = false;
};

/// Of equal values, the first in the window takes the gradient.
Value max_pool(Graph& graph, Value x, const PoolWindow& window);
/// [N, H, W, C] to [N, C] in fp32.
Value global_average_pool(Graph& graph, Value x);

enum class Smoothing {
  /// PyTorch's: every class gets epsilon / C, the label included.
  all_classes,
  /// fast-reid's: every wrong class gets epsilon / (C - 1).
  other_classes,
};

/// Each sample's loss, [N], from fp32 logits [N, C] and int32 labels [N].
Value cross_entropy(Graph& graph, Value logits, Value labels, float epsilon = 0,
                    Smoothing smoothing = Smoothing::all_classes);

/// The replicated mean of all elements of an fp32 sample or replicated value.
Value mean(Graph& graph, Value x);

/// A sample value, whole on every rank. Each rank keeps its own slice of the gradient.
Value gather(Graph& graph, Value x);
/// The replicated sum of a lane value's parts, in the lane tree.
Value lane_sum(Graph& graph, Value parts);

}  // namespace lockstep::graph
