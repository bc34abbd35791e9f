#include "graph/onnx/token_forms.hpp"

#include <numeric>

#include "graph/onnx/forms.hpp"

namespace lockstep::graph {
namespace {

std::string permuted(OnnxGraph& onnx, const std::string& x, std::vector<Index> order) {
  return onnx.add("Transpose", {x}, {{"perm", std::move(order)}});
}

std::string exchanged(OnnxGraph& onnx, Value x, std::size_t first, std::size_t second) {
  std::vector<Index> order(onnx.graph().type(x).shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[first], order[second]);
  return permuted(onnx, in_graph_order(onnx, x), order);
}

}  // namespace

void layer_norm_to_onnx(OnnxGraph& onnx, const Node& node, float epsilon) {
  define_in_graph_order(
      onnx, node.outputs[0],
      onnx.add("LayerNormalization",
               {in_graph_order(onnx, node.inputs[0]), onnx[node.inputs[1]], onnx[node.inputs[2]]},
               {{"axis", Index{-1}}, {"epsilon", epsilon}}));
}

void attention_to_onnx(OnnxGraph& onnx, const Node& node, Index heads, float scale) {
  Shape result = onnx.graph().type(node.outputs[0]).shape;
  const Index tokens = result.end()[-2];
  const Index channels = result.back();
  const Index head_size = channels / heads;
  const auto part = [&](Index index, std::vector<Index> order) {
    const std::string columns =
        onnx.slice(onnx[node.inputs[0]], -1, {index * channels, (index + 1) * channels});
    return permuted(onnx, onnx.reshape(columns, {-1, tokens, heads, head_size}), std::move(order));
  };
  const std::string queries = onnx.add("Mul", {part(0, {0, 2, 1, 3}), onnx.scalar(scale)});
  const std::string scores = onnx.add("MatMul", {queries, part(1, {0, 2, 3, 1})});
  const std::string shares = onnx.add("Softmax", {scores}, {{"axis", Index{-1}}});
  const std::string mixed = onnx.add("MatMul", {shares, part(2, {0, 2, 1, 3})});
  result[0] = -1;
  onnx.define(node.outputs[0], onnx.reshape(permuted(onnx, mixed, {0, 2, 1, 3}), result));
}

void matmul_to_onnx(OnnxGraph& onnx, const Node& node, Transposed transposed) {
  const std::size_t last = onnx.graph().type(node.outputs[0]).shape.size() - 1;
  const auto factor = [&](Value x, bool turned) {
    return turned ? exchanged(onnx, x, last - 1, last) : onnx[x];
  };
  onnx.define(node.outputs[0], onnx.add("MatMul", {factor(node.inputs[0], transposed.left),
                                                   factor(node.inputs[1], transposed.right)}));
}

void branch_to_onnx(OnnxGraph& onnx, const Node& node) {
  const Value x = node.inputs[0];
  std::string branch = onnx.add("Add", {onnx[node.inputs[1]], by_channel(onnx, x, node.inputs[2])});
  if (node.inputs[3]) branch = onnx.add("Mul", {branch, by_channel(onnx, x, node.inputs[3])});
  onnx.define(node.outputs[0], onnx.add("Add", {onnx[x], branch}));
}

void transpose_to_onnx(OnnxGraph& onnx, const Node& node, std::size_t first, std::size_t second) {
  onnx.define(node.outputs[0], exchanged(onnx, node.inputs[0], first, second));
}

void broadcast_to_onnx(OnnxGraph& onnx, const Node& node) {
  const std::vector<Index> ones(onnx.graph().type(node.inputs[0]).shape.size() - 1, 1);
  const std::string shape =
      onnx.add("Concat", {onnx.batch(), onnx.integers(ones)}, {{"axis", Index{0}}});
  onnx.define(node.outputs[0], onnx.add("Expand", {onnx[node.inputs[0]], shape}));
}

void gather_tokens_to_onnx(OnnxGraph& onnx, const Node& node) {
  constexpr Index kInt64 = 7;  // In TensorProto.DataType.
  const Index tokens = onnx.graph().type(node.inputs[0]).shape[1];
  // Indices that name no token land on a row of zeros at the end, which is also row -1.
  const std::string padded =
      onnx.add("Pad", {onnx[node.inputs[0]], onnx.integers({0, 0, 0, 0, 1, 0})});
  const std::string wide = onnx.add("Cast", {onnx[node.inputs[1]]}, {{"to", kInt64}});
  const std::string indices =
      onnx.add("Min", {onnx.add("Max", {wide, onnx.integers({-1})}), onnx.integers({tokens})});
  onnx.define(node.outputs[0],
              onnx.add("GatherND", {padded, onnx.add("Unsqueeze", {indices, onnx.integers({2})})},
                       {{"batch_dims", Index{1}}}));
}

void mix_rows_to_onnx(OnnxGraph& onnx, const Node& node, const RowMix& mix) {
  const Shape shape = onnx.graph().type(node.outputs[0]).shape;
  const std::vector<float> mixed =
      mix.of(onnx.tensor(onnx[node.inputs[0]]).as<float>(), shape.back());
  onnx.define(node.outputs[0], onnx.constant(Tensor::from_floats(shape, mixed)));
}

}  // namespace lockstep::graph
