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

void top_tokens_to_onnx(OnnxGraph& onnx, const Node& node) {
  const std::string best = onnx.add("ReduceMax", {onnx[node.inputs[0]]},
                                    {{"axes", std::vector<Index>{2}}, {"keepdims", Index{0}}});
  const Index count = onnx.graph().type(node.outputs[0]).shape[1];
  onnx.define(node.outputs[0], onnx.add("TopK", {best, onnx.integers({count})}, {},
                                        /*skipped_outputs=*/1));
}

void deformable_attention_to_onnx(OnnxGraph& onnx, const Node& node, Index heads, Index points) {
  const Shape map = onnx.graph().type(node.inputs[0]).shape;
  const Index queries = onnx.graph().type(node.outputs[0]).shape[1];
  // To GridSample, each head of each sample is an image, with a row of points for each query.
  const auto by_head = [&](const std::string& x, const Shape& shape) {
    return onnx.reshape(permuted(onnx, onnx.reshape(x, {0, queries, heads, -1}), {0, 2, 1, 3}),
                        shape);
  };
  const std::string boxes = onnx.reshape(onnx[node.inputs[1]], {0, queries, 1, 4});
  const auto doubled = onnx.add("Mul", {onnx.slice(boxes, 3, {0, 2}), onnx.scalar(2)});
  const std::string centres = onnx.add("Sub", {doubled, onnx.scalar(1)});
  const std::string units =
      onnx.add("Mul", {onnx.slice(boxes, 3, {2, 4}), onnx.scalar(1 / static_cast<float>(points))});
  const std::string offsets = onnx.reshape(onnx[node.inputs[2]], {0, queries, -1, 2});
  const std::string places = onnx.add("Add", {centres, onnx.add("Mul", {offsets, units})});
  const std::string images =
      onnx.reshape(onnx[node.inputs[0]], {-1, map[3] / heads, map[1], map[2]});
  const std::string samples =
      onnx.add("GridSample", {images, by_head(places, {-1, queries, points, 2})});
  const std::string shares = onnx.add(
      "Softmax", {by_head(onnx[node.inputs[3]], {-1, 1, queries, points})}, {{"axis", Index{-1}}});
  const std::string sums =
      onnx.add("ReduceSum", {onnx.add("Mul", {samples, shares}), onnx.integers({3})});
  onnx.define(node.outputs[0],
              permuted(onnx, onnx.reshape(sums, {-1, map[3], queries}), {0, 2, 1}));
}

void mix_rows_to_onnx(OnnxGraph& onnx, const Node& node, const RowMix& mix) {
  const Shape shape = onnx.graph().type(node.outputs[0]).shape;
  const std::vector<float> mixed =
      mix.of(onnx.tensor(onnx[node.inputs[0]]).as<float>(), shape.back());
  onnx.define(node.outputs[0], onnx.constant(Tensor::from_floats(shape, mixed)));
}

}  // namespace lockstep::graph
