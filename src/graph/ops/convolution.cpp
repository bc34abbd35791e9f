#include "graph/ops/convolution.hpp"

#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "graph/onnx/forms.hpp"
#include "graph/ops/batch_norm.hpp"

namespace lockstep::graph {
namespace {

using device::ConvPass;

device::NormUse use_of(const Node& pass) {
  if (!pass.op) return device::NormUse::none;
  if (pass.inputs[NormInputs::kResidualStatistics]) return device::NormUse::two_norms;
  const bool two = pass.inputs[NormInputs::kResidual] || pass.inputs[NormInputs::kSecondDy];
  return two ? device::NormUse::block_end : device::NormUse::inner;
}

NormBinding binding_of(Lowering& lower, const Node& pass) {
  return pass.op ? dynamic_cast<const NormPassOp&>(*pass.op).bind(lower, pass) : nullptr;
}

/// Any of the three passes; its inputs are in ConvPass's order.
class Convolution final : public Op {
 public:
  Convolution(ConvPass pass, const device::ConvShape& shape, std::string layer)
      : pass_(pass), shape_(shape), layer_(std::move(layer)) {}

  std::string_view name() const override {
    if (pass_ == ConvPass::forward) return "convolution";
    return pass_ == ConvPass::data_gradient ? "convolution.data_gradient"
                                            : "convolution.weight_gradient";
  }

  std::optional<device::ConvShape> shape_if(ConvPass pass) const {
    return pass == pass_ ? std::optional(shape_) : std::nullopt;
  }
  void absorb_norms(const NormsBeside& norms) { norms_ = norms; }

  bool can_sum_subtrees() const override { return pass_ == ConvPass::weight_gradient; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand first = lower[node.inputs[0]];
    if (pass_ != ConvPass::weight_gradient) {
      return call(lower, first, lower.in_dtype(node.inputs[1], first.dtype),
                  lower[node.outputs[0]]);
    }
    for (const auto& [lanes, sum] : lower.parts(node.outputs[0])) {
      const Range samples{lanes.begin * shape_.samples, lanes.end * shape_.samples};
      call(lower, first.slice(samples), lower[node.inputs[1]].slice(samples), sum);
    }
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    convolution_to_onnx(onnx, node, shape_, pass_ == ConvPass::data_gradient);
  }

  void derive(Backward& backward) const override {
    if (pass_ == ConvPass::weight_gradient) return Op::derive(backward);
    Graph& graph = backward.graph;
    const Value x = backward.node.inputs[0];
    const Value weight = backward.node.inputs[1];
    const Value dy = backward.gradient;
    const bool transposed = pass_ == ConvPass::data_gradient;
    const ConvPass reverse = transposed ? ConvPass::forward : ConvPass::data_gradient;
    // The data gradient comes first, since the rest of the backward pass waits for it.
    backward.of_input = {
        emit(graph, Convolution(reverse, shape_, layer_), {dy, weight}, graph.type(x)),
        emit(graph, Convolution(ConvPass::weight_gradient, shape_, layer_),
             {transposed ? dy : x, transposed ? x : dy},
             {DType::f32, graph.type(weight).shape, Placement::lane})};
  }

 private:
  std::shared_ptr<const device::ConvKernel> kernel_on(device::Device& device,
                                                      const device::ConvProblem& problem) const {
    try {
      return device.convolution(problem);
    } catch (const Failure& error) {
      throw Failure("{}: {}", layer_, error.what());
    }
  }

  /// The elements of a lane that a stride longer than the window steps over.
  Index unread_inputs() const {
    const Index rows = std::min(shape_.height, shape_.out_height() * shape_.kernel_height);
    const Index columns = std::min(shape_.width, shape_.out_width() * shape_.kernel_width);
    return shape_.input_size() - shape_.samples * rows * columns * shape_.in_channels;
  }

  void call(Lowering& lower, const Operand& first, const Operand& second,
            const Operand& result) const {
    const Index lanes = first.shape[0] / shape_.samples;
    const auto kernel = kernel_on(
        lower.device(),
        {pass_, shape_, first.dtype, lanes, {use_of(norms_.before), use_of(norms_.after)}});
    const NormBinding before = binding_of(lower, norms_.before);
    const NormBinding after = binding_of(lower, norms_.after);
    lower.launch(
        std::string(name()),
        [=, forward = pass_ == ConvPass::forward](Binder& on) {
          device::ConvOperands operands;
          if (before) operands.before = before(on);
          if (after) operands.after = after(on);
          operands.first = before ? operands.before.result : on.read(first);
          operands.second = on.read(second);
          operands.result = on.write(result);
          operands.workspace = on.scratch(kernel->workspace_bytes());
          (forward ? operands.after.x : operands.after.dy) = operands.result;
          operands.after.result = operands.result;
          if (!on.tracing()) kernel->run(on.queue(), operands);
        },
        pass_ == ConvPass::weight_gradient ? device::Stream::side : device::Stream::main);
    LoweredLaunch& launch = lower.launches().back();
    launch.extra_bytes = kernel->extra_traffic();
    if (pass_ != ConvPass::data_gradient)
      launch.operand_bytes -= lanes * unread_inputs() * size_of(first.dtype);
    const Index pixels = lanes * shape_.output_size() / shape_.out_channels;
    lower.count_flops(
        2.0 * static_cast<double>(pixels * shape_.weight_size()),
        fmt::format("{}x{}/{} {}>{} on {}x{}: {}", shape_.kernel_height, shape_.kernel_width,
                    shape_.stride, shape_.in_channels, shape_.out_channels, shape_.height,
                    shape_.width, kernel->describe()));
  }

  ConvPass pass_;
  device::ConvShape shape_;
  std::string layer_;
  NormsBeside norms_;
};

/// Only parameters have a copy in the activation type, so a teacher's weight is rounded here.
Value usable_weight(Graph& graph, Value weight, DType dtype) {
  const std::optional<int> variable = graph.info(weight).variable;
  const bool has_no_copy = variable && !graph.variables().all()[*variable].is_parameter();
  return has_no_copy ? cast(graph, weight, dtype) : weight;
}

/// For messages.
std::string layer_of(const Graph& graph, Value weight) {
  const std::optional<int> variable = graph.info(weight).variable;
  return variable ? "layer " + graph.variables().all()[*variable].name : "a product";
}

bool are_images_and_filter(const Type& x, const Type& weight) {
  return x.placement == Placement::sample && weight.placement == Placement::replicated &&
         x.is_image() && weight.is_image();
}

}  // namespace

std::optional<device::ConvShape> shape_if_convolution(const Op& op, ConvPass pass) {
  const auto* convolution = dynamic_cast<const Convolution*>(&op);
  return convolution == nullptr ? std::nullopt : convolution->shape_if(pass);
}

Node with_norms(const Node& convolution, const NormsBeside& norms) {
  auto op = std::make_shared<Convolution>(dynamic_cast<const Convolution&>(*convolution.op));
  op->absorb_norms(norms);
  Node node{op, convolution.inputs, convolution.outputs};
  for (const Node& pass : {norms.before, norms.after}) {
    node.inputs.insert(node.inputs.end(), pass.inputs.begin(), pass.inputs.end());
    node.outputs.insert(node.outputs.end(), pass.outputs.begin(), pass.outputs.end());
  }
  std::erase(node.outputs, Value{});
  return node;
}

Value convolution(Graph& graph, Value x, Value weight, const ConvOptions& options) {
  const Type in = graph.type(x);
  const Type filter = graph.type(weight);
  require(are_images_and_filter(in, filter) && in.shape[3] == filter.shape[3] * options.groups &&
              filter.shape[0] % options.groups == 0 &&
              in.shape[1] + 2 * options.padding >= filter.shape[1] &&
              in.shape[2] + 2 * options.padding >= filter.shape[2],
          graph, "convolution", "NHWC samples and an OHWI weight that fits them", {x, weight});
  const device::ConvShape shape{.samples = graph.lanes().samples_per_lane(),
                                .height = in.shape[1],
                                .width = in.shape[2],
                                .in_channels = in.shape[3],
                                .out_channels = filter.shape[0],
                                .kernel_height = filter.shape[1],
                                .kernel_width = filter.shape[2],
                                .stride = options.stride,
                                .padding = options.padding,
                                .groups = options.groups};
  return emit(graph, Convolution(ConvPass::forward, shape, layer_of(graph, weight)),
              {x, usable_weight(graph, weight, in.dtype)},
              {in.dtype, {in.shape[0], shape.out_height(), shape.out_width(), shape.out_channels}});
}

Value convolve_columns(Graph& graph, Value columns, Value weight) {
  Type type = graph.type(columns);
  const device::ConvShape shape{.samples = graph.lanes().samples_per_lane(),
                                .height = type.shape[1],
                                .width = type.shape[2],
                                .in_channels = type.shape[3],
                                .out_channels = graph.type(weight).shape[0]};
  type.shape[3] = shape.out_channels;
  return emit(graph, Convolution(ConvPass::forward, shape, layer_of(graph, weight)),
              {columns, usable_weight(graph, weight, type.dtype)}, type);
}

Value transposed_convolution(Graph& graph, Value x, Value weight) {
  const Type in = graph.type(x);
  const Type filter = graph.type(weight);
  require(are_images_and_filter(in, filter) && in.shape[3] == filter.shape[0] &&
              filter.shape[1] == filter.shape[2],
          graph, "transposed_convolution", "NHWC samples and a weight [in, k, k, out]",
          {x, weight});
  const Index kernel = filter.shape[1];
  // The convolution that goes the other way.
  const device::ConvShape shape{.samples = graph.lanes().samples_per_lane(),
                                .height = in.shape[1] * kernel,
                                .width = in.shape[2] * kernel,
                                .in_channels = filter.shape[3],
                                .out_channels = filter.shape[0],
                                .kernel_height = kernel,
                                .kernel_width = kernel,
                                .stride = kernel};
  return emit(graph, Convolution(ConvPass::data_gradient, shape, layer_of(graph, weight)),
              {x, weight}, {in.dtype, {in.shape[0], shape.height, shape.width, shape.in_channels}});
}

Value linear(Graph& graph, Value x, Value weight) {
  Type type = graph.type(x);
  const Type matrix = graph.type(weight);
  require(type.placement == Placement::sample && type.shape.size() > 1 &&
              matrix.placement == Placement::replicated && matrix.shape.size() == 2 &&
              type.shape.back() == matrix.shape[1],
          graph, "linear", "samples [N, ..., in] and a weight [out, in]", {x, weight});
  const device::ConvShape shape{
      .samples = graph.lanes().samples_per_lane(),
      .width = element_count(type.shape) / graph.batch() / matrix.shape[1],
      .in_channels = matrix.shape[1],
      .out_channels = matrix.shape[0]};
  type.shape.back() = shape.out_channels;
  return emit(graph, Convolution(ConvPass::forward, shape, layer_of(graph, weight)),
              {x, usable_weight(graph, weight, type.dtype)}, type);
}

}  // namespace lockstep::graph
