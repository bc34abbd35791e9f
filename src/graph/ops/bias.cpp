#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/column_sums.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "graph/onnx/forms.hpp"
#include "graph/ops/activation.hpp"

namespace lockstep::graph {
namespace {

template <class T>
struct BiasedRows {
  const T* x;
  const float* bias;
  Index channels;

  /// Rounded, as it would be if it were stored.
  template <int W>
  LOCKSTEP_HD device::Pack<W> at(Index row, Index c) const {
    return device::rounded<T>(device::load<W>(x + row * channels + c) + device::load<W>(bias + c));
  }
};

template <class T>
struct AddToRows {
  BiasedRows<T> sums;
  Activator activator;
  T* y;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    device::store(y + row * sums.channels + c, activator.value(sums.template at<W>(row, c)));
  }
};

/// Stores the gradient before the activation while it sums that of the bias.
template <class T>
struct ThroughBiasedActivation {
  static constexpr int kSums = 1;
  BiasedRows<T> sums;
  Activator activator;
  const T* dy;
  T* dx;
  float* dbias;

  template <int W>
  LOCKSTEP_HD device::Array<device::Pack<W>, 1> terms(Index /*lane*/, Index row, Index c) const {
    const Index i = row * sums.channels + c;
    const auto gradient = activator.gradient(device::load<W>(dy + i), sums.template at<W>(row, c));
    device::store(dx + i, gradient);
    return {{device::rounded<T>(gradient)}};
  }
  LOCKSTEP_HD void finish(Index lane, Index c, const device::Pack<1>& sum) const {
    dbias[lane * sums.channels + c] = sum[0];
  }
};

struct BiasGradient final : Op {
  std::string_view name() const override { return "add_bias.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dy = lower[node.inputs[0]];
    const Operand sums = lower[node.outputs[0]];
    const device::ColumnExtent extent = lane_extent(lower, dy);
    lower.launch(
        "add_bias.gradient", dy.dtype,
        [=]<class T>(T, Binder& on) {
          sum_columns(on, extent,
                      ScaledColumnSums<T>{on.read<T>(dy), dy.columns(), 1, on.write<float>(sums)});
        },
        device::Stream::side);
  }
};

/// Inputs: x, the bias and dy.
class BiasedActivationGradient final : public Op {
 public:
  explicit BiasedActivationGradient(Activation activation) : activator_{activation} {}

  std::string_view name() const override { return "add_bias.activation_gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand bias = lower[node.inputs[1]];
    const Operand dy = lower[node.inputs[2]];
    const Operand dx = lower[node.outputs[0]];
    const Operand dbias = lower[node.outputs[1]];
    const device::ColumnExtent extent = lane_extent(lower, dy);
    const Activator activator = activator_;
    lower.launch(std::string(name()), dy.dtype, [=]<class T>(T, Binder& on) {
      sum_columns(on, extent,
                  ThroughBiasedActivation<T>{{on.read<T>(x), on.read<float>(bias), x.columns()},
                                             activator,
                                             on.read<T>(dy),
                                             on.write<T>(dx),
                                             on.write<float>(dbias)});
    });
  }

 private:
  Activator activator_;
};

class AddBias final : public Op {
 public:
  explicit AddBias(Activation activation = Activation::linear) : activator_{activation} {}

  std::string_view name() const override { return "add_bias"; }

  std::optional<Node> absorb(const Node& self, const Node& next) const override {
    const std::optional<Activation> activation = activation_of(*next.op);
    // Apart, these two keep only their result for the backward pass.
    const bool by_sign = activation == Activation::relu || activation == Activation::leaky;
    if (!activator_.linear() || !activation || by_sign) return std::nullopt;
    return Node{std::make_shared<AddBias>(*activation), self.inputs, next.outputs};
  }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand bias = lower[node.inputs[1]];
    const Operand y = lower[node.outputs[0]];
    const Activator activator = activator_;
    lower.launch("add_bias", x.dtype, [=]<class T>(T, Binder& on) {
      device::map(
          on.queue(), x.rows(), x.columns(),
          AddToRows<T>{
              {on.read<T>(x), on.read<float>(bias), x.columns()}, activator, on.write<T>(y)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override { bias_to_onnx(onnx, node); }

  void derive(Backward& backward) const override {
    Graph& graph = backward.graph;
    const Value x = backward.node.inputs[0];
    const Value bias = backward.node.inputs[1];
    const Type parts{DType::f32, graph.type(bias).shape, Placement::lane};
    if (activator_.linear()) {
      backward.of_input = {backward.gradient,
                           emit(graph, BiasGradient{}, {backward.gradient}, parts)};
    } else {
      backward.of_input = graph.add(std::make_shared<BiasedActivationGradient>(activator_.kind),
                                    {x, bias, backward.gradient}, {graph.type(x), parts});
    }
  }

 private:
  Activator activator_;
};

}  // namespace

Value add_bias(Graph& graph, Value x, Value bias) {
  const Type type = graph.type(x);
  require(type.placement == Placement::sample && type.shape.size() > 1 &&
              graph.type(bias) == Type{DType::f32, {type.shape.back()}, Placement::replicated},
          graph, "add_bias", "samples and an fp32 bias for their last dimension", {x, bias});
  return emit(graph, AddBias(), {x, bias}, type);
}

}  // namespace lockstep::graph
