#pragma once

#include "lockstep/graph/onnx.hpp"
#include "lockstep/graph/token_ops.hpp"

/// As forms.hpp, for the ops of token_ops.hpp.
namespace lockstep::graph {

void layer_norm_to_onnx(OnnxGraph& onnx, const Node& node, float epsilon);
void attention_to_onnx(OnnxGraph& onnx, const Node& node, Index heads, float scale);
void matmul_to_onnx(OnnxGraph& onnx, const Node& node, Transposed transposed);
void branch_to_onnx(OnnxGraph& onnx, const Node& node);
void transpose_to_onnx(OnnxGraph& onnx, const Node& node, std::size_t first, std::size_t second);
void broadcast_to_onnx(OnnxGraph& onnx, const Node& node);
void gather_tokens_to_onnx(OnnxGraph& onnx, const Node& node);
/// The input must be a variable or a constant, and the result is a constant.
void top_tokens_to_onnx(OnnxGraph& onnx, const Node& node);
void deformable_attention_to_onnx(OnnxGraph& onnx, const Node& node, Index heads, Index points);
void mix_rows_to_onnx(OnnxGraph& onnx, const Node& node, const RowMix& mix);

}  // namespace lockstep::graph
