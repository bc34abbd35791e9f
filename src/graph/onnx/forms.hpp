#pragma once

#include <string>

#include "lockstep/graph/onnx.hpp"
#include "lockstep/graph/ops.hpp"

namespace lockstep::device {
struct ConvShape;
}  // namespace lockstep::device

/// The ops' longer forms in ONNX, kept from nvcc. Each defines the first output of `node`.
namespace lockstep::graph {

struct Pooling;

void activation_to_onnx(OnnxGraph& onnx, const Node& node, Activation activation);
void bias_to_onnx(OnnxGraph& onnx, const Node& node);
void convolution_to_onnx(OnnxGraph& onnx, const Node& node, const device::ConvShape& shape,
                         bool transposed);
void pool_to_onnx(OnnxGraph& onnx, const Node& node, const std::string& op, const Pooling& pool);
/// An average in which the padding counts as zeros.
void padded_average_to_onnx(OnnxGraph& onnx, const Node& node, const Pooling& pool);
void global_pool_to_onnx(OnnxGraph& onnx, const Node& node, const std::string& op);
void upsample_to_onnx(OnnxGraph& onnx, const Node& node, int factor);
void gate_to_onnx(OnnxGraph& onnx, const Node& node);
void reshape_to_onnx(OnnxGraph& onnx, const Node& node);
/// For an op that gives every sample `image`, which is [1, C, H, W].
void repeated_to_onnx(OnnxGraph& onnx, const Node& node, Tensor image);
/// The columns go by channel and then by tap, as the elements of an OIHW weight do.
void deformable_columns_to_onnx(OnnxGraph& onnx, const Node& node, const Pooling& windows);

/// `value` with its dimensions in the graph's order, and the way back.
std::string in_graph_order(OnnxGraph& onnx, Value value);
void define_in_graph_order(OnnxGraph& onnx, Value value, const std::string& name);
/// The constant `vector`, shaped to meet the channels of `x`.
std::string by_channel(OnnxGraph& onnx, Value x, Value vector);
/// Where ONNX has a dimension of the graph's `value`.
Index onnx_axis(const OnnxGraph& onnx, Value value, std::size_t axis);

}  // namespace lockstep::graph
