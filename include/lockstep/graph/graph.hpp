#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lockstep/base/tensor.hpp"
#include "lockstep/comm/lanes.hpp"
#include "lockstep/graph/variables.hpp"

namespace lockstep::graph {

class Op;

enum class Placement {
  /// The first dimension is the global batch, and a rank holds its own samples.
  sample,
  /// Each lane has a part of this shape; the value meant is their sum.
  lane,
  /// As `lane`, with the parts of each subtree that a rank holds added already.
  subtree,
  /// Whole and equal on every rank.
  replicated,
};

struct Type {
  DType dtype = DType::f32;
  Shape shape;
  Placement placement = Placement::sample;
  Layout layout = Layout::channels_last;

  bool is_image() const { return shape.size() == 4 && layout == Layout::channels_last; }
  /// Whether every rank has all of this dimension.
  bool is_whole_along(std::size_t axis) const {
    return axis < shape.size() &&
           (placement == Placement::replicated || (placement == Placement::sample && axis > 0));
  }

  friend bool operator==(const Type&, const Type&) = default;
};

std::string to_string(const Type& type);

/// A tensor of a graph, or none.
struct Value {
  int id = -1;

  explicit operator bool() const { return id >= 0; }
  friend bool operator==(const Value&, const Value&) = default;
};

struct Node {
  std::shared_ptr<const Op> op;
  /// An optional input that is absent is a Value that is none.
  std::vector<Value> inputs;
  std::vector<Value> outputs;
};

struct Output {
  std::string name;
  Value value;
};

/// Where in a bank a value lives.
struct Home {
  int bank = 0;
  Index offset = 0;
};

struct ValueInfo {
  Type type;
  /// The index of its node, unless it is an input, a constant or a variable.
  std::optional<std::size_t> producer;
  /// Its index in Variables, if it is a variable.
  std::optional<int> variable;
  /// The value's place in a bank. A value that has none and is no constant lives in the arena.
  std::optional<Home> home;
  std::optional<Tensor> constant;
  /// A variable that this graph leaves as it is.
  bool frozen = false;
};

enum class Phase {
  training,
  /// A training forward pass, after which each batch norm's running statistics are that batch's.
  /// No other variable may change.
  calibration,
  evaluation,
};

/// A static computation on one global batch. Nodes are kept in an order in which they can run.
class Graph {
 public:
  /// `variables` must outlive the graph.
  Graph(Variables& variables, const comm::Lanes& lanes, Phase phase);

  Variables& variables() const { return *variables_; }
  const comm::Lanes& lanes() const { return lanes_; }
  Index batch() const { return lanes_.batch(); }
  Phase phase() const { return phase_; }
  bool training() const { return phase_ != Phase::evaluation; }

  /// The variables declared from now on whose names `chosen` accepts get no gradient, and their
  /// batch norms use the running statistics.
  void freeze(std::function<bool(const std::string& name)> chosen) { frozen_ = std::move(chosen); }

  /// Set by the host before a run. Asking again for a name gives the first one's value.
  Value input(const std::string& name, const Type& type);
  /// The input "step", a replicated int32 scalar: the updates made before this one.
  Value step() { return input("step", {DType::i32, {}, Placement::replicated}); }
  Value constant(Tensor tensor);
  Value variable(Variable variable);
  /// The first plane of a bank, flat.
  Value whole_bank(int bank);
  /// Read by the host after a run.
  void output(const std::string& name, Value value);

  /// Appends a node. It stays if an output is used or has a home, or if it has no outputs: such a
  /// node is there for what it writes to variables.
  std::vector<Value> add(std::shared_ptr<const Op> op, std::vector<Value> inputs,
                         const std::vector<Type>& outputs);

  /// A copy, since adding nodes moves the original.
  Type type(Value value) const { return info(value).type; }
  const ValueInfo& info(Value value) const { return values_.at(value.id); }
  /// The node that makes `value`, if that is an op named `op`.
  std::optional<Node> made_by(Value value, std::string_view op) const;

  std::size_t value_count() const { return values_.size(); }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::map<std::string, Value>& inputs() const { return inputs_; }
  const std::map<std::string, Value>& outputs() const { return outputs_; }

  /// For passes.
  ValueInfo& edit(Value value) { return values_.at(value.id); }
  void replace_nodes(std::vector<Node> nodes);

 private:
  Value make(ValueInfo info);

  Variables* variables_;
  comm::Lanes lanes_;
  Phase phase_;
  std::function<bool(const std::string&)> frozen_;
  std::vector<ValueInfo> values_;
  std::vector<Node> nodes_;
  std::map<int, Value> by_variable_;
  std::map<std::string, Value> inputs_;
  std::map<std::string, Value> outputs_;
};

}  // namespace lockstep::graph
