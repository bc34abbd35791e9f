#include "lockstep/nn/average.hpp"

#include <cmath>
#include <utility>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep::nn {
namespace {

using graph::Binder;
using graph::kVariableBlock;
using graph::Operand;
using graph::Variables;

/// Where a block of the model and its average start.
struct BlockPair {
  Index model;
  Index average;
};

template <class T>
struct Follow {
  /// Null if the two have one layout.
  const BlockPair* pairs;
  /// Null to swap.
  const float* blend;
  float* model;
  float* average;
  /// Null for buffers, and for fp32.
  T* rounded;

  template <int W>
  LOCKSTEP_HD void at(Index block, Index column) const {
    const Index start = block * kVariableBlock;
    const BlockPair pair = pairs == nullptr ? BlockPair{start, start} : pairs[block];
    const auto own = device::load<W>(model + pair.model + column);
    const auto mean = device::load<W>(average + pair.average + column);
    if (blend != nullptr) {
      // As a correction, since 1 - share would lose a small share's digits.
      return device::store(average + pair.average + column, device::generate<W>([&](int k) {
                             return mean[k] + fmaf(blend[0], own[k] - mean[k], blend[1] * mean[k]);
                           }));
    }
    device::store(average + pair.average + column, own);
    device::store(model + pair.model + column, mean);
    if (rounded != nullptr) device::store(rounded + pair.model + column, mean);
  }
};

/// Its one input is the blend, or none to swap.
class Average final : public graph::Op {
 public:
  explicit Average(Variables& variables)
      : bank_(variables.companion({.name = "average", .saved = true})) {
    for (const graph::Variable& buffer : std::vector(variables.all())) {
      if (buffer.role != graph::Role::buffer) continue;
      const int twin =
          variables.declare({"average/" + buffer.name, buffer.shape, graph::Role::optimizer});
      for (Index i = 0; i < element_count(buffer.shape); i += kVariableBlock) {
        buffers_.push_back({buffer.offset + i, variables.all()[twin].offset + i});
      }
    }
  }

  std::string_view name() const override { return "average"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Variables& variables = lower.graph().variables();
    const Operand blend = lower[node.inputs[0]];
    const auto follow = [&](const Operand& pairs, Index blocks, const Operand& model,
                            const Operand& average, const Operand& rounded) {
      lower.launch("average", variables.activation_dtype(), [=]<class T>(T, Binder& on) {
        device::map(
            on.queue(), blocks, kVariableBlock,
            Follow<T>{on.read<BlockPair>(pairs), on.read<float>(blend), on.write<float>(model),
                      on.write<float>(average), on.write<T>(rounded)});
      });
    };
    const Operand parameters = lower.bank_plane(Variables::kParameters, 0);
    const bool rounds = variables.rounded_parameters() != Variables::kParameters;
    follow({}, parameters.size() / kVariableBlock, parameters, lower.bank_plane(bank_, 0),
           rounds ? lower.bank_plane(variables.rounded_parameters(), 0) : Operand{});
    if (buffers_.empty()) return;
    const Operand others = lower.bank_plane(Variables::kOthers, 0);
    follow(lower.table(buffers_), std::ssize(buffers_), others, others, {});
  }

 private:
  int bank_;
  std::vector<BlockPair> buffers_;
};

}  // namespace

void blend_average(graph::Graph& graph) {
  graph.add(std::make_shared<Average>(graph.variables()),
            {graph.input("blend", {DType::f32, {2}, graph::Placement::replicated})}, {});
}

void swap_average(graph::Graph& graph) {
  graph.add(std::make_shared<Average>(graph.variables()), {graph::Value{}}, {});
}

}  // namespace lockstep::nn
