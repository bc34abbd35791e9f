#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/onnx.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

namespace lockstep::graph {
namespace {

template <class T, class Formula>
struct Apply {
  Formula formula;
  const T* a;
  /// Null for a formula of one operand.
  const T* b;
  T* result;

  template <int W>
  LOCKSTEP_HD void at(Index /*row*/, Index i) const {
    const auto first = device::load<W>(a + i);
    const auto second = Formula::kOperands == 2 ? device::load<W>(b + i) : first;
    device::store(result + i,
                  device::generate<W>([&](int k) { return formula(first[k], second[k]); }));
  }
};

/// An op whose result at each place is a formula of its operands there.
template <class Formula>
class Elementwise final : public Op {
 public:
  explicit Elementwise(Formula formula) : formula_(formula) {}

  std::string_view name() const override { return Formula::name(); }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand a = lower[node.inputs.front()];
    const Operand b = lower[node.inputs.back()];
    const Operand result = lower[node.outputs[0]];
    const Formula formula = formula_;
    lower.launch(std::string(name()), a.dtype, [=]<class T>(T, Binder& on) {
      device::map(on.queue(), 1, a.size(),
                  Apply<T, Formula>{formula, on.read<T>(a), on.read<T>(b), on.write<T>(result)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override { formula_.to_onnx(onnx, node); }

  void derive(Backward& backward) const override { formula_.derive(backward); }

 private:
  Formula formula_;
};

template <class Formula>
Value apply(Graph& graph, Formula formula, const std::vector<Value>& operands) {
  const Type type = graph.type(operands.front());
  require(type == graph.type(operands.back()), graph, Formula::name(), "equal types", operands);
  return emit(graph, Elementwise<Formula>(formula), operands, type);
}

struct Add {
  static constexpr int kOperands = 2;
  static std::string_view name() { return "add"; }

  LOCKSTEP_HD float operator()(float a, float b) const { return a + b; }
  static void to_onnx(OnnxGraph& onnx, const Node& node) { onnx.same_as(node, "Add"); }
  static void derive(Backward& backward) { backward.of_input.assign(2, backward.gradient); }
};

struct Scale {
  static constexpr int kOperands = 1;
  static std::string_view name() { return "scale"; }
  float factor;

  LOCKSTEP_HD float operator()(float x, float /*none*/) const { return x * factor; }
  void to_onnx(OnnxGraph& onnx, const Node& node) const {
    onnx.define(node.outputs[0], onnx.add("Mul", {onnx[node.inputs[0]], onnx.scalar(factor)}));
  }
  void derive(Backward& backward) const {
    backward.of_input[0] = scale(backward.graph, backward.gradient, factor);
  }
};

struct Multiply {
  static constexpr int kOperands = 2;
  static std::string_view name() { return "multiply"; }

  LOCKSTEP_HD float operator()(float a, float b) const { return a * b; }
  static void to_onnx(OnnxGraph& onnx, const Node& node) { onnx.same_as(node, "Mul"); }
  static void derive(Backward& backward) {
    backward.of_input = {multiply(backward.graph, backward.gradient, backward.node.inputs[1]),
                         multiply(backward.graph, backward.gradient, backward.node.inputs[0])};
  }
};

struct Cast final : Op {
  std::string_view name() const override { return "cast"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand y = lower[node.outputs[0]];
    lower.launch("cast", [=](Binder& on) {
      device::convert(on.queue(), on.read(x), x.dtype, on.write(y), y.dtype, x.size());
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    onnx.define(node.outputs[0], onnx[node.inputs[0]]);  // There, all is fp32.
  }

  void derive(Backward& backward) const override {
    const DType original = backward.graph.type(backward.node.inputs[0]).dtype;
    backward.of_input[0] = cast(backward.graph, backward.gradient, original);
  }
};

}  // namespace

Value add(Graph& graph, Value a, Value b) {
  return apply(graph, Add{}, {a, b});
}

Value scale(Graph& graph, Value x, float factor) {
  return factor == 1 ? x : apply(graph, Scale{factor}, {x});
}

Value multiply(Graph& graph, Value a, Value b) {
  require(graph.type(a).placement != Placement::lane, graph, "multiply", "finished sums", {a, b});
  return apply(graph, Multiply{}, {a, b});
}

Value cast(Graph& graph, Value x, DType dtype) {
  Type type = graph.type(x);
  if (type.dtype == dtype) return x;
  require(type.placement != Placement::lane, graph, "cast", "a finished sum", {x});
  type.dtype = dtype;
  return emit(graph, Cast{}, {x}, type);
}

}  // namespace lockstep::graph
