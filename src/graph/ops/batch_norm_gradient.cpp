#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/column_sums.hpp"

#include "graph/ops/activation.hpp"
#include "graph/ops/batch_norm.hpp"

// With g the gradient at the norm's own output, x^ the normalised input and means over the global
// batch: dshift = sum g, dscale = sum g x^, and dx = gain (g - mean g - x^ mean(g x^)).
// That is two passes, one for the sums and one for dx, with an exchange between them.
namespace lockstep::graph {
namespace {

/// The values that both passes start from. Only `dy`, `x`, `statistics` and `shift` are always set.
template <class V>
struct Sources {
  V dy;
  /// Added to dy: the gradient from a second user.
  V second_dy;
  /// The output or, better, its signs, if a ReLU followed a residual.
  V y;
  V signs;
  V x;
  V statistics;
  V shift;
};

template <class T, class Activator>
struct OutputGradient {
  ChannelNorms norms;
  const T* dy;
  const T* second_dy;
  const T* y;
  const std::uint8_t* signs;
  const T* x;
  /// What followed. Without those two, its input is recomputed from x, which is read anyway.
  Activator activator;

  OutputGradient(Binder& on, const Sources<Operand>& from, Activator followed)
      : norms{on.read<float>(from.statistics), on.read<float>(from.shift), from.x.columns()},
        dy(on.read<T>(from.dy)),
        second_dy(on.read<T>(from.second_dy)),
        y(on.read<T>(from.y)),
        signs(on.read<std::uint8_t>(from.signs)),
        x(on.read<T>(from.x)),
        activator(followed) {}

  /// g, given the centred x at element i.
  template <int W>
  LOCKSTEP_HD device::Pack<W> at(const device::Pack<W>& centred, Index i, Index c) const {
    auto g = device::load<W>(dy + i);
    if (second_dy != nullptr) g = device::rounded<T>(g + device::load<W>(second_dy + i));
    if (activator.kind == Activation::linear) return g;
    if (signs != nullptr) return activator.gradient(g, unpack_signs<W>(signs[i / W]));
    const auto output =
        y == nullptr ? device::rounded<T>(norms.output(centred, c)) : device::load<W>(y + i);
    g = activator.gradient(g, output);
    // ReLU only picks among values that are rounded already.
    return activator.kind == Activation::relu ? g : device::rounded<T>(g);
  }
};

template <class T, class Activator>
struct GradientSums {
  static constexpr int kSums = 2;
  OutputGradient<T, Activator> from;
  /// Where g is kept, if it is.
  T* kept;
  /// [lane, 2, C], and its two rows again as [lane, C].
  float* sums;
  float* dshift;
  float* dscale;

  template <int W>
  LOCKSTEP_HD device::Array<device::Pack<W>, 2> terms(Index /*lane*/, Index row, Index c) const {
    const Index i = row * from.norms.channels + c;
    const auto centred = from.norms.centred(device::load<W>(from.x + i), c);
    const auto g = from.at(centred, i, c);
    if (kept != nullptr) device::store(kept + i, g);
    return {{g, device::generate<W>([&](int k) { return g[k] * centred[k]; })}};
  }

  LOCKSTEP_HD void finish(Index lane, Index c, const device::Pack<2>& sum) const {
    const Index channels = from.norms.channels;
    const float inverse = from.norms.template get<1>(StatisticsRow::inverse_deviation, c)[0];
    sums[2 * lane * channels + c] = dshift[lane * channels + c] = sum[0];
    sums[(2 * lane + 1) * channels + c] = dscale[lane * channels + c] = sum[1] * inverse;
  }
};

template <class T, class Activator>
struct InputGradient {
  OutputGradient<T, Activator> from;
  /// [2, C] over the global batch; null if the statistics did not come from x.
  const float* sums;
  float inverse_count;
  T* dx;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    const ChannelNorms& norms = from.norms;
    const Index i = row * norms.channels + c;
    const auto centred = norms.centred(device::load<W>(from.x + i), c);
    auto g = from.at(centred, i, c);
    if (sums != nullptr) {
      const auto inverse = norms.get<W>(StatisticsRow::inverse_deviation, c);
      const auto plain = device::load<W>(sums + c);
      const auto weighted = device::load<W>(sums + norms.channels + c);
      g = device::generate<W>([&](int k) {
        return fmaf(-inverse_count, fmaf(centred[k] * inverse[k], weighted[k], plain[k]), g[k]);
      });
    }
    const auto gain = norms.get<W>(StatisticsRow::gain, c);
    device::store(dx + i, device::generate<W>([&](int k) { return g[k] * gain[k]; }));
  }
};

std::vector<Value> as_inputs(const Sources<Value>& from, Value last = {}) {
  return {from.dy, from.second_dy, from.y, from.signs, from.x, from.statistics, from.shift, last};
}

Sources<Operand> sources_of(Lowering& lower, const Node& node) {
  const std::vector<Value>& in = node.inputs;
  return {lower[in[0]], lower[in[1]], lower[in[2]], lower[in[3]],
          lower[in[4]], lower[in[5]], lower[in[6]]};
}

/// Outputs: the sums, dshift and dscale per lane, and optionally g.
class SumsPass final : public Op {
 public:
  explicit SumsPass(Activation activation) : activation_(activation) {}

  std::string_view name() const override { return "batch_norm.gradient_sums"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Sources<Operand> from = sources_of(lower, node);
    const Operand sums = lower[node.outputs[0]];
    const Operand dshift = lower[node.outputs[1]];
    const Operand dscale = lower[node.outputs[2]];
    const Operand kept = node.outputs.size() > 3 ? lower[node.outputs[3]] : Operand{};
    const device::ColumnExtent extent = lane_extent(lower, from.x);
    const Activation activation = activation_;
    lower.launch(std::string(name()), from.x.dtype, [=]<class T>(T, Binder& on) {
      with_activator(activation, [&]<class A>(A activator) {
        sum_columns(on, extent,
                    GradientSums<T, A>{{on, from, activator},
                                       on.write<T>(kept),
                                       on.write<float>(sums),
                                       on.write<float>(dshift),
                                       on.write<float>(dscale)});
      });
    });
  }

 private:
  Activation activation_;
};

class InputPass final : public Op {
 public:
  explicit InputPass(Activation activation) : activation_(activation) {}

  std::string_view name() const override { return "batch_norm.gradient"; }

  void lower(Lowering& lower, const Node& node) const override {
    const Sources<Operand> from = sources_of(lower, node);
    const Operand sums = lower[node.inputs.back()];
    const Operand dx = lower[node.outputs[0]];
    const auto count = static_cast<float>(lane_extent(lower, dx).rows * lower.lanes().count());
    const Activation activation = activation_;
    lower.launch(std::string(name()), dx.dtype, [=]<class T>(T, Binder& on) {
      with_activator(activation, [&]<class A>(A activator) {
        device::map(on.queue(), dx.rows(), dx.columns(),
                    InputGradient<T, A>{
                        {on, from, activator}, on.read<float>(sums), 1 / count, on.write<T>(dx)});
      });
    });
  }

 private:
  Activation activation_;
};

}  // namespace

void derive_norm(Backward& backward, NormKind kind) {
  Graph& graph = backward.graph;
  const std::vector<Value>& in = backward.node.inputs;
  Sources<Value> from{.dy = backward.gradient,
                      .x = in[NormInputs::kX],
                      .statistics = in[NormInputs::kStatistics],
                      .shift = in[NormInputs::kShift]};
  const Type type = graph.type(from.x);
  const Index channels = type.shape.back();
  const Type per_channel{DType::f32, {channels}, Placement::lane};
  std::vector<Type> outputs{{DType::f32, {2, channels}, Placement::lane}, per_channel, per_channel};

  // At the end of a residual block the shortcut needs g too, so the first pass keeps it. That pass
  // also adds the gradients from the next block's two branches, which saves a pass of their own.
  const bool ends_block = kind.activation == Activation::relu && in[NormInputs::kResidual];
  if (ends_block) {
    from.signs = signs_of(backward.node, kind);
    if (!from.signs) from.y = backward.node.outputs[0];
    outputs.push_back(type);
    if (const auto sum = graph.made_by(from.dy, "add")) {
      from.dy = sum->inputs[0];
      from.second_dy = sum->inputs[1];
    }
  }
  const auto first =
      graph.add(std::make_shared<SumsPass>(kind.activation), as_inputs(from), outputs);
  if (ends_block) {
    from.dy = first[3];
    from.second_dy = from.y = from.signs = Value{};
  }
  const Value sums = kind.of_batch ? lane_sum(graph, first[0]) : Value{};
  backward.of_input[NormInputs::kX] =
      emit(graph, InputPass(ends_block ? Activation::linear : kind.activation),
           as_inputs(from, sums), type);
  backward.of_input[NormInputs::kShift] = first[1];
  backward.of_input[NormInputs::kScale] = first[2];
  backward.of_input[NormInputs::kResidual] = from.dy;
}

}  // namespace lockstep::graph
