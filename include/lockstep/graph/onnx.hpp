#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "lockstep/graph/graph.hpp"

namespace lockstep::graph {

/// The version of ONNX's operators that ops state themselves in; the first with LayerNormalization.
inline constexpr Index kOnnxOpset = 17;

using OnnxAttribute = std::variant<Index, float, std::string, std::vector<Index>>;
using OnnxAttributes = std::map<std::string, OnnxAttribute>;

struct OnnxNode {
  std::string op;
  std::vector<std::string> inputs;
  std::string output;
  OnnxAttributes attributes;
  /// The operator's results that come before `output`. Nothing uses them.
  int skipped_outputs = 0;
};

/// Nodes in an order in which they can run, and the constants that they name.
struct OnnxProgram {
  std::vector<OnnxNode> nodes;
  NamedTensors constants;
};

/// Translates an fp32 graph of evaluation that has not been fused. Tensors go by name. An image or
/// a filter is NCHW or OIHW, as in a checkpoint, where the graph's is NHWC or OHWI.
class OnnxGraph {
 public:
  /// `weights` are the variables as a checkpoint holds them. `graph` must outlive this.
  OnnxGraph(const Graph& graph, NamedTensors weights);

  const Graph& graph() const { return *graph_; }

  /// Declares that `value`, a sample value, comes from outside under `name`. Bytes become fp32.
  void input(Value value, const std::string& name);
  /// Translates every node. Batch norms and biases fold into the layers before them, and the
  /// outputs get the graph's names.
  OnnxProgram translate() &&;

  // The rest is for Op::to_onnx.

  /// The name of a variable, a constant, or a value that has been defined.
  std::string operator[](Value value);
  void define(Value value, std::string name);

  /// Appends an operator, and gives the name of its result after `skipped_outputs` others.
  std::string add(const std::string& op, std::vector<std::string> inputs,
                  OnnxAttributes attributes = {}, int skipped_outputs = 0);
  /// Says that `node` is one operator of all its inputs.
  void same_as(const Node& node, const std::string& op, OnnxAttributes attributes = {});

  std::string constant(Tensor tensor);
  const Tensor& tensor(const std::string& constant) const {
    return program_.constants.at(constant);
  }
  std::string scalar(float value);
  /// A vector of int64.
  std::string integers(const std::vector<Index>& values);
  /// The constant `name` in another shape.
  std::string reshaped(const std::string& name, Shape shape);

  std::string to_float(const std::string& x);
  std::string slice(const std::string& x, Index axis, Range range, Index step = 1);
  /// In `shape`, 0 keeps a dimension and -1 takes the rest.
  std::string reshape(const std::string& x, const Shape& shape);
  /// Some of the dimensions that `x` has when it runs, as a vector.
  std::string dimensions(const std::string& x, Range axes);
  /// The batch size at run time, as a vector of one element.
  std::string batch();

 private:
  const Graph* graph_;
  OnnxProgram program_;
  std::map<int, std::string> names_;
  std::string input_;
};

}  // namespace lockstep::graph
