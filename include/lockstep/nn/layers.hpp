#pragma once

#include <string>
#include <utility>

#include "lockstep/graph/ops.hpp"

namespace lockstep::nn {

using graph::Value;

/// A graph, and the dotted name of the module that is being built in it. Using a name twice shares
/// its variables.
class Scope {
 public:
  explicit Scope(graph::Graph& graph, std::string prefix = "")
      : graph_(&graph), prefix_(std::move(prefix)) {}

  graph::Graph& graph() const { return *graph_; }
  Scope operator/(const std::string& child) const { return Scope(*graph_, prefix_ + child + "."); }
  Scope operator/(Index child) const { return *this / std::to_string(child); }

  Value variable(const std::string& name, Shape shape, graph::Role role, graph::Init init) const;
  /// The last dimension of `x`.
  Index channels(Value x) const { return graph_->type(x).shape.back(); }

 private:
  graph::Graph* graph_;
  std::string prefix_;
};

struct Conv {
  Index channels = 0;
  Index kernel = 1;
  Index stride = 1;
  Index groups = 1;
};

/// Padded by half the kernel, without a bias, and started as He et al. do by fan-out.
Value conv(const Scope& scope, Value x, const Conv& layer);

enum class Shift { trained, zero };
Value batch_norm(const Scope& scope, Value x, Shift shift = Shift::trained);

/// With a bias, and started as PyTorch's.
Value linear(const Scope& scope, Value x, Index outputs);

}  // namespace lockstep::nn
