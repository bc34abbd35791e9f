// The ops that multiply two activations. Their kernels are the device's.

#include "lockstep/device/products.hpp"

#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"
#include "lockstep/graph/token_ops.hpp"

#include "graph/onnx/token_forms.hpp"

namespace lockstep::graph {
namespace {

/// Going forward, the input is qkv. Going back, the outputs of that pass and the gradient follow.
class Attention final : public Op {
 public:
  Attention(Index heads, float scale, bool backward)
      : heads_(heads), scale_(scale), backward_(backward) {}

  std::string_view name() const override { return backward_ ? "attention.gradient" : "attention"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand qkv = lower[node.inputs[0]];
    const Index tokens = qkv.shape.end()[-2];
    const device::AttentionShape shape{qkv.rows() / tokens,        tokens,    heads_,
                                       qkv.columns() / 3 / heads_, qkv.dtype, scale_};
    const std::size_t scratch = device::attention_scratch_bytes(lower.device(), shape, backward_);
    const Operand y = lower[backward_ ? node.inputs[1] : node.outputs[0]];
    const Operand log_sums = lower[backward_ ? node.inputs[2] : node.outputs[1]];
    if (backward_) {
      const Operand dy = lower[node.inputs[3]];
      const Operand dqkv = lower[node.outputs[0]];
      lower.launch("attention.gradient", [=](Binder& on) {
        device::attend_backward(on.queue(), shape,
                                {on.read(qkv), on.read(y), on.read<float>(log_sums), on.read(dy),
                                 on.write(dqkv), on.scratch(scratch)});
      });
    } else {
      lower.launch("attention", [=](Binder& on) {
        device::attend(on.queue(), shape,
                       {on.read(qkv), on.write(y), on.write<float>(log_sums), on.scratch(scratch)});
      });
    }
    lower.count_flops((backward_ ? 8.0 : 4.0) * static_cast<double>(y.size() * tokens),
                      fmt::format("{} heads of {} on {} tokens", heads_, shape.head_size, tokens));
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    attention_to_onnx(onnx, node, heads_, scale_);
  }

  void derive(Backward& backward) const override {
    if (backward_) return Op::derive(backward);
    const Node& node = backward.node;
    backward.of_input[0] =
        emit(backward.graph, Attention(heads_, scale_, true),
             {node.inputs[0], node.outputs[0], node.outputs[1], backward.gradient},
             backward.graph.type(node.inputs[0]));
  }

 private:
  Index heads_;
  float scale_;
  bool backward_;
};

class Matmul final : public Op {
 public:
  explicit Matmul(Transposed transposed) : transposed_(transposed) {}

  std::string_view name() const override { return "matmul"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand left = lower[node.inputs[0]];
    const Operand right = lower[node.inputs[1]];
    const Operand y = lower[node.outputs[0]];
    const Index rows = y.shape.end()[-2];
    const device::MatmulShape shape{.matrices = y.rows() / rows,
                                    .rows = rows,
                                    .columns = y.columns(),
                                    .terms = left.size() / y.rows(),
                                    .left_transposed = transposed_.left,
                                    .right_transposed = transposed_.right,
                                    .dtype = y.dtype};
    const std::size_t scratch = device::matmul_scratch_bytes(lower.device(), shape);
    lower.launch("matmul", [=](Binder& on) {
      device::matmul(on.queue(), shape,
                     {on.read(left), on.read(right), on.write(y), on.scratch(scratch)});
    });
    lower.count_flops(2.0 * static_cast<double>(y.size() * shape.terms),
                      fmt::format("{}x{} of {} terms", rows, shape.columns, shape.terms));
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    matmul_to_onnx(onnx, node, transposed_);
  }

  void derive(Backward& backward) const override {
    Graph& graph = backward.graph;
    const Value left = backward.node.inputs[0];
    const Value right = backward.node.inputs[1];
    const Value dy = backward.gradient;
    const auto [left_turned, right_turned] = transposed_;
    backward.of_input = {left_turned ? matmul(graph, right, dy, {right_turned, true})
                                     : matmul(graph, dy, right, {false, !right_turned}),
                         right_turned ? matmul(graph, dy, left, {true, left_turned})
                                      : matmul(graph, left, dy, {!left_turned, false})};
  }

 private:
  Transposed transposed_;
};

bool are_matrices(const Type& type) {
  return type.placement == Placement::sample && type.shape.size() > 2 && !type.is_image();
}

}  // namespace

Value attention(Graph& graph, Value qkv, Index heads, std::optional<float> scale) {
  Type type = graph.type(qkv);
  require(are_matrices(type) && heads > 0 && type.shape.back() % (3 * heads) == 0 &&
              device::attends_with_head_size(type.shape.back() / 3 / heads),
          graph, "attention",
          fmt::format("tokens with 3 x {} heads of a multiple of 8 channels, up to 256", heads),
          {qkv});
  type.shape.back() /= 3;
  const Index queries = element_count(type.shape) / graph.batch() / type.shape.back() * heads;
  const device::AttentionShape head{.head_size = type.shape.back() / heads, .score_scale = scale};
  return graph.add(std::make_shared<Attention>(heads, head.scale(), false), {qkv},
                   {type, {DType::f32, {graph.batch(), queries}}})[0];
}

Value attention_in_runs(Graph& graph, Value qkv, Index runs, Index heads,
                        std::optional<float> scale) {
  if (runs == 1) return attention(graph, qkv, heads, scale);
  const Shape all = graph.type(qkv).shape;
  const Value apart = reshape(graph, qkv, {all[0], runs, all[1] / runs, all[2]}, Layout::plain);
  return reshape(graph, attention(graph, apart, heads, scale), {all[0], all[1], all[2] / 3});
}

Value matmul(Graph& graph, Value left, Value right, Transposed transposed) {
  Type type = graph.type(left);
  Type other = graph.type(right);
  require(are_matrices(type) && are_matrices(other), graph, "matmul", "samples of matrices",
          {left, right});
  if (transposed.left) std::swap(type.shape.end()[-2], type.shape.back());
  if (transposed.right) std::swap(other.shape.end()[-2], other.shape.back());
  const Index terms = std::exchange(type.shape.back(), other.shape.back());
  const bool meet = std::exchange(other.shape.end()[-2], type.shape.end()[-2]) == terms;
  require(meet && type == other, graph, "matmul", "factors that fit each other", {left, right});
  return emit(graph, Matmul(transposed), {left, right}, type);
}

}  // namespace lockstep::graph
