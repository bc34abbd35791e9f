#include <cmath>
#include <cstdint>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/column_sums.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/token_ops.hpp"

#include "graph/onnx/token_forms.hpp"
#include "graph/ops/dropout.hpp"

namespace lockstep::graph {
namespace {

/// A branch on the device. `scale` and `kept` may be null.
template <class T>
struct BoundBranch {
  const T* value;
  const float* bias;
  const float* scale;
  const std::uint8_t* kept;
  float survivor_factor;
  unsigned rows_a_sample;
  Index channels;

  LOCKSTEP_HD float factor(Index row) const {
    if (kept == nullptr) return 1;
    return kept[static_cast<unsigned>(row) / rows_a_sample] != 0 ? survivor_factor : 0;
  }
  template <int W>
  LOCKSTEP_HD device::Pack<W> biased(Index row, Index c) const {
    return device::load<W>(value + row * channels + c) + device::load<W>(bias + c);
  }
  template <int W>
  LOCKSTEP_HD device::Pack<W> scaled(const device::Pack<W>& x, Index c) const {
    return scale == nullptr ? x : x * device::load<W>(scale + c);
  }
};

template <class T>
struct AddedBranch {
  const float* x;
  BoundBranch<T> branch;
  float* y;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const Index i = row * branch.channels + c;
    const auto term = branch.scaled(branch.template biased<W>(row, c), c);
    device::store(y + i, device::load<W>(x + i) + term * branch.factor(row));
  }
};

/// Stores the branch's gradient while it sums those of the bias and the scale.
template <class T>
struct ThroughBranch {
  static constexpr int kSums = 2;
  const float* dy;
  BoundBranch<T> branch;
  T* dvalue;
  float* dbias;
  float* dscale;

  template <int W>
  LOCKSTEP_HD device::Array<device::Pack<W>, 2> terms(Index /*lane*/, Index row, Index c) const {
    const Index i = row * branch.channels + c;
    const auto kept = device::load<W>(dy + i) * branch.factor(row);
    const auto gradient = branch.scaled(kept, c);
    device::store(dvalue + i, gradient);
    return {{gradient, dscale == nullptr ? kept : kept * branch.template biased<W>(row, c)}};
  }
  LOCKSTEP_HD void finish(Index lane, Index c, const device::Pack<2>& sums) const {
    dbias[lane * branch.channels + c] = sums[0];
    if (dscale != nullptr) dscale[lane * branch.channels + c] = sums[1];
  }
};

/// The inputs of both ops: x or its gradient, and then the branch.
struct BranchOperands {
  BranchOperands(Lowering& lower, const Node& node, float factor)
      : stream(lower[node.inputs[0]]),
        value(lower[node.inputs[1]]),
        bias(lower[node.inputs[2]]),
        scale(lower[node.inputs[3]]),
        kept(lower[node.inputs[4]]),
        survivor_factor(factor) {}

  template <class T>
  BoundBranch<T> bind(Binder& on) const {
    return {on.read<T>(value),     on.read<float>(bias),
            on.read<float>(scale), on.read<std::uint8_t>(kept),
            survivor_factor,       static_cast<unsigned>(stream.rows() / stream.shape[0]),
            stream.columns()};
  }

  Operand stream;
  Operand value;
  Operand bias;
  Operand scale;
  Operand kept;
  float survivor_factor;
};

class BranchGradient final : public Op {
 public:
  explicit BranchGradient(float survivor_factor) : survivor_factor_(survivor_factor) {}

  std::string_view name() const override { return "add_branch.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const BranchOperands in(lower, node, survivor_factor_);
    const Operand dvalue = lower[node.outputs[0]];
    const Operand dbias = lower[node.outputs[1]];
    const Operand dscale = in.scale ? lower[node.outputs[2]] : Operand{};
    const device::ColumnExtent extent = lane_extent(lower, dvalue);
    lower.launch("add_branch.gradient", dvalue.dtype, [=]<class T>(T, Binder& on) {
      sum_columns(on, extent,
                  ThroughBranch<T>{on.read<float>(in.stream), in.bind<T>(on), on.write<T>(dvalue),
                                   on.write<float>(dbias), on.write<float>(dscale)});
    });
  }

 private:
  float survivor_factor_;
};

class AddBranch final : public Op {
 public:
  explicit AddBranch(float survivor_factor) : survivor_factor_(survivor_factor) {}

  std::string_view name() const override { return "add_branch"; }

  void lower(Lowering& lower, const Node& node) const override {
    const BranchOperands in(lower, node, survivor_factor_);
    const Operand y = lower[node.outputs[0]];
    lower.launch("add_branch", in.value.dtype, [=]<class T>(T, Binder& on) {
      device::map(on.queue(), y.rows(), y.columns(),
                  AddedBranch<T>{on.read<float>(in.stream), in.bind<T>(on), on.write<float>(y)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override { branch_to_onnx(onnx, node); }

  void derive(Backward& backward) const override {
    Graph& graph = backward.graph;
    const std::vector<Value>& in = backward.node.inputs;
    const Value scale = in[3];
    std::vector<Type> types(scale ? 3 : 2, {DType::f32, graph.type(in[2]).shape, Placement::lane});
    types[0] = graph.type(in[1]);
    // Only the scale's gradient needs the branch to be kept.
    const auto gradients =
        graph.add(std::make_shared<BranchGradient>(survivor_factor_),
                  {backward.gradient, scale ? in[1] : Value{}, in[2], scale, in[4]}, types);
    backward.of_input[0] = backward.gradient;
    std::ranges::copy(gradients, backward.of_input.begin() + 1);
  }

 private:
  float survivor_factor_;
};

}  // namespace

Value add_branch(Graph& graph, Value x, const Branch& branch) {
  const Type type = graph.type(x);
  Type widened = graph.type(branch.value);
  widened.dtype = DType::f32;
  require(type == widened && type.placement == Placement::sample && type.shape.size() > 1, graph,
          "add_branch", "fp32 samples and a branch of their shape", {x, branch.value});
  for (const Value vector : {branch.bias, branch.scale ? branch.scale : branch.bias}) {
    require(graph.type(vector) == Type{DType::f32, {type.shape.back()}, Placement::replicated},
            graph, "add_branch", "an fp32 bias and scale for the last dimension", {x, vector});
  }
  const auto& [probability, seed, purpose] = branch.drop;
  require(probability >= 0 && probability < 1, graph, "add_branch",
          "a probability from 0 to below 1", {x});
  const Value kept = graph.training() && probability > 0
                         ? random_mask(graph, {graph.batch()}, probability, seed, purpose)
                         : Value{};
  return emit(graph, AddBranch(1 / (1 - probability)),
              {x, branch.value, branch.bias, branch.scale, kept}, type);
}

}  // namespace lockstep::graph
