#include "graph/ops/convolution.hpp"

#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "graph/onnx/forms.hpp"

namespace lockstep::graph {
namespace {

using device::ConvPass;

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

  void call(Lowering& lower, const Operand& first, const Operand& second,
            const Operand& result) const {
    const Index lanes = first.shape[0] / shape_.samples;
    const auto kernel = kernel_on(lower.device(), {pass_, shape_, first.dtype, lanes});
    lower.launch(
        std::string(name()),
        [=](Binder& on) {
          const device::ConvOperands operands{on.read(first), on.read(second), on.write(result),
                                              on.scratch(kernel->workspace_bytes())};
          if (!on.tracing()) kernel->run(on.queue(), operands);
        },
        pass_ == ConvPass::weight_gradient ? device::Stream::side : device::Stream::main);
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
};

/// For messages.
std::string layer_of(const Graph& graph, Value weight) {
  const std::optional<int> variable = graph.info(weight).variable;
  return variable ? "layer " + graph.variables().all()[*variable].name : "a product";
}

bool are_samples_and_weight(const Type& x, const Type& weight, std::size_t dimensions) {
  return x.placement == Placement::sample && weight.placement == Placement::replicated &&
         x.shape.size() == dimensions && weight.shape.size() == dimensions;
}

}  // namespace

Value convolution(Graph& graph, Value x, Value weight, const ConvOptions& options) {
  const Type in = graph.type(x);
  const Type filter = graph.type(weight);
  require(are_samples_and_weight(in, filter, 4) &&
              in.shape[3] == filter.shape[3] * options.groups &&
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
  return emit(graph, Convolution(ConvPass::forward, shape, layer_of(graph, weight)), {x, weight},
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
              {columns, weight}, type);
}

Value transposed_convolution(Graph& graph, Value x, Value weight) {
  const Type in = graph.type(x);
  const Type filter = graph.type(weight);
  require(are_samples_and_weight(in, filter, 4) && in.shape[3] == filter.shape[0] &&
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
  const Type in = graph.type(x);
  const Type matrix = graph.type(weight);
  require(are_samples_and_weight(in, matrix, 2) && in.shape[1] == matrix.shape[1], graph, "linear",
          "samples [N, in] and a weight [out, in]", {x, weight});
  const device::ConvShape shape{.samples = graph.lanes().samples_per_lane(),
                                .in_channels = in.shape[1],
                                .out_channels = matrix.shape[0]};
  return emit(graph, Convolution(ConvPass::forward, shape, layer_of(graph, weight)), {x, weight},
              {in.dtype, {in.shape[0], shape.out_channels}});
}

}  // namespace lockstep::graph
