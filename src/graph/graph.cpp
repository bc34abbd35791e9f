#include "lockstep/graph/graph.hpp"

#include <array>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/unused.hpp"

namespace lockstep::graph {

std::string to_string(const Type& type) {
  static constexpr std::array kPlacements{"per sample", "per lane", "per subtree", "replicated"};
  return fmt::format("{}{}{} {}", type.layout == Layout::plain ? "plain " : "",
                     lockstep::to_string(type.dtype), lockstep::to_string(type.shape),
                     kPlacements.at(static_cast<std::size_t>(type.placement)));
}

void require(bool holds, const Graph& graph, std::string_view op, std::string_view need,
             const std::vector<Value>& values) {
  if (holds) return;
  std::string types;
  for (const Value value : values) {
    types += (types.empty() ? "" : " and ") + to_string(graph.type(value));
  }
  throw Failure("{} needs {}, and got {}", op, need, types);
}

void Op::derive(Backward& /*backward*/) const {
  throw Failure("the loss depends on {}, which has no derivative", name());
}

void Op::to_onnx(OnnxGraph& /*onnx*/, const Node& /*node*/) const {
  throw Failure("the model uses {}, which has no form in ONNX", name());
}

Graph::Graph(Variables& variables, const comm::Lanes& lanes, Phase phase)
    : variables_(&variables), lanes_(lanes), phase_(phase) {}

Value Graph::make(ValueInfo info) {
  Type& type = info.type;
  if (type.shape.size() != 4) type.layout = Layout::channels_last;
  if (type.placement == Placement::sample && (type.shape.empty() || type.shape[0] != batch())) {
    throw Failure("{} does not start with the batch, {}", to_string(type), batch());
  }
  values_.push_back(std::move(info));
  return {static_cast<int>(values_.size()) - 1};
}

Value Graph::input(const std::string& name, const Type& type) {
  Value& value = inputs_[name];
  if (!value) value = make({.type = type});
  if (info(value).type != type) throw Failure("two inputs of different types are named {}", name);
  return value;
}

Value Graph::constant(Tensor tensor) {
  Type type{tensor.dtype, tensor.shape, Placement::replicated};
  return make({.type = std::move(type), .constant = std::move(tensor)});
}

Value Graph::variable(Variable variable) {
  Type type{DType::f32, variable.shape, Placement::replicated, variable.layout};
  const int index = variables_->declare(std::move(variable));
  Value& value = by_variable_[index];
  const Variable& declared = variables_->all()[index];
  if (!value && is_unused(declared)) {
    value = make({.type = std::move(type), .variable = index, .frozen = true});
  } else if (!value) {
    value = make({.type = {DType::f32, declared.shape, Placement::replicated, declared.layout},
                  .variable = index,
                  .home = Home{Variables::bank_of(declared), declared.offset},
                  .frozen = frozen_ && frozen_(declared.name)});
  }
  return value;
}

Value Graph::whole_bank(int bank) {
  return make({.type = {variables_->banks().at(bank).dtype,
                        {variables_->plane_size(bank)},
                        Placement::replicated},
               .home = Home{bank, 0}});
}

void Graph::output(const std::string& name, Value value) {
  if (!outputs_.emplace(name, value).second) throw Failure("two outputs are named {}", name);
}

std::vector<Value> Graph::add(std::shared_ptr<const Op> op, std::vector<Value> inputs,
                              const std::vector<Type>& outputs) {
  Node node{std::move(op), std::move(inputs), {}};
  for (const Type& type : outputs) {
    node.outputs.push_back(make({.type = type, .producer = nodes_.size()}));
  }
  nodes_.push_back(std::move(node));
  return nodes_.back().outputs;
}

std::optional<Node> Graph::made_by(Value value, std::string_view op) const {
  const auto producer = info(value).producer;
  if (!producer || nodes_[*producer].op->name() != op) return std::nullopt;
  return nodes_[*producer];
}

void Graph::replace_nodes(std::vector<Node> nodes) {
  nodes_ = std::move(nodes);
  for (ValueInfo& value : values_) value.producer.reset();
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    for (const Value output : nodes_[i].outputs) edit(output).producer = i;
  }
}

}  // namespace lockstep::graph
