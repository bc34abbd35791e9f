#include <cmath>

#include "lockstep/device/kernels/each_row.hpp"
#include "lockstep/graph/column_sums.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/token_ops.hpp"

#include "graph/onnx/token_forms.hpp"

namespace lockstep::graph {
namespace {

struct RowStatistics {
  float mean;
  float inverse_deviation;

  template <int W>
  LOCKSTEP_HD device::Pack<W> normalise(const device::Pack<W>& x) const {
    return device::generate<W>([&](int k) { return (x[k] - mean) * inverse_deviation; });
  }
};

template <class X, class Y>
struct NormaliseRow {
  const X* x;
  const float* scale;
  const float* shift;
  Index channels;
  float epsilon;
  Y* y;
  RowStatistics* statistics;

  template <int W>
  LOCKSTEP_HD void at(Index row, const device::Row<W>& across) const {
    const X* in = x + row * channels;
    const auto count = static_cast<float>(channels);
    const float mean = across.sum([&](int c) { return device::load<W>(in + c); }) / count;
    const float squares = across.sum([&](int c) {
      const auto value = device::load<W>(in + c);
      return device::generate<W>([&](int k) { return (value[k] - mean) * (value[k] - mean); });
    });
    const RowStatistics own{mean, 1 / sqrtf(squares / count + epsilon)};
    if (across.leads()) statistics[row] = own;
    across.each([&](int c) {
      const auto unit = own.normalise(device::load<W>(in + c));
      const auto gain = device::load<W>(scale + c);
      const auto offset = device::load<W>(shift + c);
      device::store(y + row * channels + c,
                    device::generate<W>([&](int k) { return fmaf(unit[k], gain[k], offset[k]); }));
    });
  }
};

template <class X, class Y>
struct ThroughRowNorm {
  const Y* dy;
  const X* x;
  const float* scale;
  const RowStatistics* statistics;
  /// The gradient from the other users of x, or null.
  const X* received;
  Index channels;
  X* dx;

  template <int W>
  LOCKSTEP_HD void at(Index row, const device::Row<W>& across) const {
    const Index first = row * channels;
    const RowStatistics own = statistics[row];
    const auto scaled = [&](int c) {
      return device::load<W>(dy + first + c) * device::load<W>(scale + c);
    };
    const auto unit = [&](int c) { return own.normalise(device::load<W>(x + first + c)); };
    const auto count = static_cast<float>(channels);
    const float mean = across.sum(scaled) / count;
    const float along = across.sum([&](int c) { return scaled(c) * unit(c); }) / count;
    across.each([&](int c) {
      const auto gradient = scaled(c);
      const auto direction = unit(c);
      auto result = device::generate<W>([&](int k) {
        return fmaf(direction[k], -along, gradient[k] - mean) * own.inverse_deviation;
      });
      if (received != nullptr) result = result + device::load<W>(received + first + c);
      device::store(dx + first + c, result);
    });
  }
};

template <class X, class Y>
struct RowNormSums {
  static constexpr int kSums = 2;
  const Y* dy;
  const X* x;
  const RowStatistics* statistics;
  Index channels;
  float* dscale;
  float* dshift;

  template <int W>
  LOCKSTEP_HD device::Array<device::Pack<W>, 2> terms(Index /*lane*/, Index row, Index c) const {
    const auto gradient = device::load<W>(dy + row * channels + c);
    return {
        {gradient * statistics[row].normalise(device::load<W>(x + row * channels + c)), gradient}};
  }
  LOCKSTEP_HD void finish(Index lane, Index c, const device::Pack<2>& sums) const {
    dscale[lane * channels + c] = sums[0];
    dshift[lane * channels + c] = sums[1];
  }
};

/// As Lowering::launch, for a body that takes the types of a norm's input and output.
template <class Body>
void launch_norm(Lowering& lower, const std::string& name, DType x, DType y, const Body& body,
                 device::Stream stream = device::Stream::main) {
  lower.launch(
      name, y,
      [=]<class Y>(Y tag, Binder& on) { x == y ? body(tag, tag, on) : body(float{}, tag, on); },
      stream);
}

/// Inputs: dy, x and the statistics.
struct LayerNormSums final : Op {
  std::string_view name() const override { return "layer_norm.sums"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dy = lower[node.inputs[0]];
    const Operand x = lower[node.inputs[1]];
    const Operand statistics = lower[node.inputs[2]];
    const Operand dscale = lower[node.outputs[0]];
    const Operand dshift = lower[node.outputs[1]];
    const device::ColumnExtent extent = lane_extent(lower, x);
    launch_norm(
        lower, "layer_norm.sums", x.dtype, dy.dtype,
        [=]<class X, class Y>(X, Y, Binder& on) {
          sum_columns(
              on, extent,
              RowNormSums<X, Y>{on.read<Y>(dy), on.read<X>(x), on.read<RowStatistics>(statistics),
                                x.columns(), on.write<float>(dscale), on.write<float>(dshift)});
        },
        device::Stream::side);
  }
};

/// Inputs: dy, x, the statistics, the scale, and any gradient of x to add.
struct LayerNormGradient final : Op {
  std::string_view name() const override { return "layer_norm.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand dy = lower[node.inputs[0]];
    const Operand x = lower[node.inputs[1]];
    const Operand statistics = lower[node.inputs[2]];
    const Operand scale = lower[node.inputs[3]];
    const Operand received = lower[node.inputs[4]];
    const Operand dx = lower[node.outputs[0]];
    launch_norm(lower, "layer_norm.gradient", x.dtype, dy.dtype,
                [=]<class X, class Y>(X, Y, Binder& on) {
                  device::each_row(
                      on.queue(), x.rows(), x.columns(),
                      ThroughRowNorm<X, Y>{on.read<Y>(dy), on.read<X>(x), on.read<float>(scale),
                                           on.read<RowStatistics>(statistics), on.read<X>(received),
                                           x.columns(), on.write<X>(dx)});
                });
  }
};

class LayerNorm final : public Op {
 public:
  explicit LayerNorm(float epsilon) : epsilon_(epsilon) {}

  std::string_view name() const override { return "layer_norm"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand x = lower[node.inputs[0]];
    const Operand scale = lower[node.inputs[1]];
    const Operand shift = lower[node.inputs[2]];
    const Operand y = lower[node.outputs[0]];
    const Operand statistics = lower[node.outputs[1]];
    const float epsilon = epsilon_;
    launch_norm(lower, "layer_norm", x.dtype, y.dtype, [=]<class X, class Y>(X, Y, Binder& on) {
      device::each_row(on.queue(), x.rows(), x.columns(),
                       NormaliseRow<X, Y>{on.read<X>(x), on.read<float>(scale),
                                          on.read<float>(shift), x.columns(), epsilon,
                                          on.write<Y>(y), on.write<RowStatistics>(statistics)});
    });
  }

  void to_onnx(OnnxGraph& onnx, const Node& node) const override {
    layer_norm_to_onnx(onnx, node, epsilon_);
  }

  void derive(Backward& backward) const override {
    Graph& graph = backward.graph;
    const Value x = backward.node.inputs[0];
    const Value scale = backward.node.inputs[1];
    const Value statistics = backward.node.outputs[1];
    const Value dx =
        emit(graph, LayerNormGradient{},
             {backward.gradient, x, statistics, scale, std::exchange(backward.received, {})},
             graph.type(x));
    const Type parts{DType::f32, graph.type(scale).shape, Placement::lane};
    const auto sums = graph.add(std::make_shared<LayerNormSums>(),
                                {backward.gradient, x, statistics}, {parts, parts});
    backward.of_input = {dx, sums[0], sums[1]};
  }

 private:
  float epsilon_;
};

}  // namespace

Value layer_norm(Graph& graph, Value x, Value scale, Value shift, float epsilon, DType dtype) {
  Type type = graph.type(x);
  require(type.placement == Placement::sample && type.shape.size() > 1 &&
              (type.dtype == dtype || type.dtype == DType::f32) &&
              graph.type(scale) == Type{DType::f32, {type.shape.back()}, Placement::replicated} &&
              graph.type(shift) == graph.type(scale),
          graph, "layer_norm", "samples, and an fp32 scale and shift for their last dimension",
          {x, scale, shift});
  type.dtype = dtype;
  const Index rows = element_count(type.shape) / graph.batch() / type.shape.back();
  return graph.add(std::make_shared<LayerNorm>(epsilon), {x, scale, shift},
                   {type, {DType::f32, {graph.batch(), rows, 2}}})[0];
}

}  // namespace lockstep::graph
