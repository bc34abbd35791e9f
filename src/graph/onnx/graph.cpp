#include <algorithm>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/graph/onnx.hpp"
#include "lockstep/graph/op.hpp"

#include "graph/onnx/folding.hpp"

namespace lockstep::graph {
namespace {

void rename(OnnxProgram& program, const std::string& from, const std::string& to) {
  for (OnnxNode& node : program.nodes) {
    std::ranges::replace(node.inputs, from, to);
    if (node.output == from) node.output = to;
  }
}

}  // namespace

OnnxGraph::OnnxGraph(const Graph& graph, NamedTensors weights)
    : graph_(&graph), program_{{}, std::move(weights)} {}

void OnnxGraph::input(Value value, const std::string& name) {
  input_ = name;
  // Not every runtime does more with bytes than widen them.
  define(value, graph_->type(value).dtype == DType::u8 ? to_float(name) : name);
}

OnnxProgram OnnxGraph::translate() && {
  for (const Node& node : graph_->nodes()) node.op->to_onnx(*this, node);
  std::vector<std::string> outputs;
  for (const auto& [name, value] : graph_->outputs()) {
    rename(program_, (*this)[value], name);
    outputs.push_back(name);
  }
  fold(program_, outputs);
  return std::move(program_);
}

std::string OnnxGraph::operator[](Value value) {
  if (const auto known = names_.find(value.id); known != names_.end()) return known->second;
  const ValueInfo& info = graph_->info(value);
  if (info.constant) return names_[value.id] = constant(*info.constant);
  if (!info.variable) throw Failure("a {} has no name in ONNX", to_string(info.type));
  const std::string& name = graph_->variables().all().at(*info.variable).name;
  const auto weight = program_.constants.find(name);
  if (weight == program_.constants.end() ||
      element_count(weight->second.shape) != element_count(info.type.shape)) {
    throw BadInput("the weights have no {} that fits the model", name);
  }
  return name;
}

void OnnxGraph::define(Value value, std::string name) {
  names_[value.id] = std::move(name);
}

std::string OnnxGraph::add(const std::string& op, std::vector<std::string> inputs,
                           OnnxAttributes attributes, int skipped_outputs) {
  std::string output = fmt::format("{}_{}", op, program_.nodes.size());
  program_.nodes.push_back({op, std::move(inputs), output, std::move(attributes), skipped_outputs});
  return output;
}

void OnnxGraph::same_as(const Node& node, const std::string& op, OnnxAttributes attributes) {
  std::vector<std::string> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value value : node.inputs) {
    if (value) inputs.push_back((*this)[value]);
  }
  define(node.outputs[0], add(op, std::move(inputs), std::move(attributes)));
}

std::string OnnxGraph::constant(Tensor tensor) {
  std::string name = fmt::format("constant_{}", program_.constants.size());
  program_.constants[name] = std::move(tensor);
  return name;
}

std::string OnnxGraph::scalar(float value) {
  return constant(Tensor::from_floats({}, {&value, 1}));
}

std::string OnnxGraph::integers(const std::vector<Index>& values) {
  Tensor tensor = Tensor::zeros(DType::i64, {std::ssize(values)});
  std::ranges::copy(values, tensor.as<Index>().begin());
  return constant(std::move(tensor));
}

std::string OnnxGraph::reshaped(const std::string& name, Shape shape) {
  const Tensor& tensor = program_.constants.at(name);
  if (tensor.shape == shape) return name;
  std::string other = name + ".reshaped";
  program_.constants[other] = {tensor.dtype, std::move(shape), tensor.bytes};
  return other;
}

std::string OnnxGraph::to_float(const std::string& x) {
  constexpr Index kFloat = 1;  // In TensorProto.DataType.
  return add("Cast", {x}, {{"to", kFloat}});
}

std::string OnnxGraph::slice(const std::string& x, Index axis, Range range, Index step) {
  return add("Slice", {x, integers({range.begin}), integers({range.end}), integers({axis}),
                       integers({step})});
}

std::string OnnxGraph::reshape(const std::string& x, const Shape& shape) {
  return add("Reshape", {x, integers(shape)});
}

std::string OnnxGraph::dimensions(const std::string& x, Range axes) {
  return slice(add("Shape", {x}), 0, axes);
}

std::string OnnxGraph::batch() {
  return dimensions(input_, {0, 1});
}

}  // namespace lockstep::graph
