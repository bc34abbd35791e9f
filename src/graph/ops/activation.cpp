#include "graph/ops/activation.hpp"

#include <array>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

#include "graph/onnx/forms.hpp"

namespace lockstep::graph {
namespace {

template <class T>
struct Activated {
  Activator activator;
  const T* x;
  T* y;

  template <int W>
  LOCKSTEP_HD void at(Index /*row*/, Index i) const {
    device::store(y + i, activator.value(device::load<W>(x + i)));
  }
};

template <class T>
struct ThroughActivation {
  Activator activator;
  const T* dy;
  const T* x;
  T* dx;

  template <int W>
  LOCKSTEP_HD void at(Index /*row*/, Index i) const {
    device::store(dx + i, activator.gradient(device::load<W>(dy + i), device::load<W>(x + i)));
  }
};

class ActivationGradient final : public Op {
 public:
  explicit ActivationGradient(Activation kind)
      : kind_(kind), name_(std::string(to_string(kind)) + ".gradient") {}

  std::string_view name() const override { return name_; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dy = lower[node.inputs[0]];
    const Operand x = lower[node.inputs[1]];
    const Operand dx = lower[node.outputs[0]];
    const Activation kind = kind_;
    lower.launch(name_, x.dtype, [=]<class T>(T, Binder& on) {
      device::map(on.queue(), 1, x.size(),
                  ThroughActivation<T>{{kind}, on.read<T>(dy), on.read<T>(x), on.write<T>(dx)});
    });
  }

 private:
  Activation kind_;
  std::string name_;
};

class Activate final : public Op {
 public:
  explicit Activate(Activation kind) : kind_(kind) {}

  Activation kind() const { return kind_; }
  std::string_view name() const override { return to_string(kind_); }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand y = lower[node.outputs[0]];
    const Activation kind = kind_;
    lower.launch(std::string(name()), x.dtype, [=]<class T>(T, Binder& on) {
      device::map(on.queue(), 1, x.size(), Activated<T>{{kind}, on.read<T>(x), on.write<T>(y)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    activation_to_onnx(onnx, node, kind_);
  }

  void derive(Backward& backward) const override {
    // The next layer keeps the output anyway, so the input can go where only its sign matters.
    const bool by_sign = kind_ == Activation::relu || kind_ == Activation::leaky;
    const Value at = by_sign ? backward.node.outputs[0] : backward.node.inputs[0];
    backward.of_input[0] = emit(backward.graph, ActivationGradient(kind_), {backward.gradient, at},
                                backward.graph.type(at));
  }

 private:
  Activation kind_;
};

}  // namespace

std::string_view to_string(Activation activation) {
  static constexpr std::array kNames{"linear",       "relu",    "leaky", "mish", "hard_swish",
                                     "hard_sigmoid", "sigmoid", "swish", "gelu"};
  return kNames.at(static_cast<std::size_t>(activation));
}

std::optional<Activation> activation_of(const Op& op) {
  const auto* activate = dynamic_cast<const Activate*>(&op);
  if (activate == nullptr) return std::nullopt;
  return activate->kind();
}

float activate(float x, Activation activation) {
  return Activator{activation}.value(device::Pack<1>{{x}})[0];
}

Value activate(Graph& graph, Value x, Activation activation) {
  if (activation == Activation::linear) return x;
  const Type type = graph.type(x);
  require(type.placement != Placement::lane, graph, to_string(activation), "a finished sum", {x});
  return emit(graph, Activate(activation), {x}, type);
}

Value relu(Graph& graph, Value x) {
  return activate(graph, x, Activation::relu);
}

}  // namespace lockstep::graph
