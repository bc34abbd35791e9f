// Each of DBNet's three terms is a ratio of two sums over the pixels. One pass forms all six sums,
// and one more gives both maps' gradients, so P, T and B are never stored.

#include "tasks/text/ops/loss.hpp"

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/math.hpp"
#include "lockstep/graph/column_sums.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

#include "tasks/text/marks.hpp"
#include "tasks/text/ops/mining.hpp"

namespace lockstep::tasks::text {
namespace {

using device::generate;
using device::Pack;
using graph::Binder;
using graph::Node;
using graph::Operand;
using graph::Value;

/// The row of each term's numerator among the sums. Its denominator is in the next.
constexpr int kProbability = 0;
constexpr int kThreshold = 2;
constexpr int kBinary = 4;
constexpr int kRows = 6;
/// Pixels are summed in this many columns, so that they can be loaded as packs.
constexpr Index kColumns = device::kWide;
constexpr float kEpsilon = 1e-6F;

/// What is known of W neighbouring pixels. The masks are 0 or 1.
template <int W>
struct Pixels {
  Pack<W> logit;
  Pack<W> p;
  Pack<W> t;
  Pack<W> b;
  /// T less its target.
  Pack<W> error;
  Pack<W> text;
  Pack<W> cared_for;
  Pack<W> near_text;
};

template <class T>
struct PixelReader {
  const T* probability;
  const T* threshold;
  const std::uint8_t* marks;
  const float* wanted_threshold;
  /// Null without mining.
  const Cut* cut;
  float steepness;

  /// The node's first five inputs.
  static PixelReader bind(Binder& on, const std::vector<Operand>& inputs, float k) {
    return {on.read<T>(inputs[0]),     on.read<T>(inputs[1]),   on.read<std::uint8_t>(inputs[2]),
            on.read<float>(inputs[3]), on.read<Cut>(inputs[4]), k};
  }

  template <int W>
  LOCKSTEP_HD Pack<W> mask(Index at, int mark) const {
    return generate<W>([&](int i) { return (marks[at + i] & mark) != 0 ? 1.0F : 0.0F; });
  }

  template <int W>
  LOCKSTEP_HD Pixels<W> read(Index at) const {
    const auto logit = device::load<W>(probability + at);
    const auto other = device::load<W>(threshold + at);
    const auto wanted = device::load<W>(wanted_threshold + at);
    const auto p = generate<W>([&](int i) { return device::sigmoid(logit[i]); });
    const auto t = generate<W>([&](int i) { return device::sigmoid(other[i]); });
    return {logit,
            p,
            t,
            generate<W>([&](int i) { return device::sigmoid(steepness * (p[i] - t[i])); }),
            generate<W>([&](int i) { return t[i] - wanted[i]; }),
            mask<W>(at, kText),
            mask<W>(at, kCaredFor),
            mask<W>(at, kNearText)};
  }

  /// The weight of each pixel's cross-entropy.
  template <int W>
  LOCKSTEP_HD Pack<W> weights(const Pixels<W>& x) const {
    const Cut own = *cut;
    return generate<W>([&](int i) {
      const float mined = own.weight(x.logit[i]);
      return x.cared_for[i] * (x.text[i] != 0 ? 1.0F : mined);
    });
  }
};

template <class T>
struct PixelTerms {
  static constexpr int kSums = kRows;
  PixelReader<T> reader;
  /// [lane, row, column].
  float* sums;

  template <int W>
  LOCKSTEP_HD static void dice(const Pixels<W>& x, const Pack<W>& map, Pack<W>& intersection,
                               Pack<W>& both) {
    intersection = generate<W>([&](int i) { return map[i] * x.text[i] * x.cared_for[i]; });
    both = generate<W>([&](int i) { return (map[i] + x.text[i]) * x.cared_for[i]; });
  }

  template <int W>
  LOCKSTEP_HD device::Array<Pack<W>, kSums> terms(Index /*lane*/, Index row, Index column) const {
    const Pixels<W> x = reader.template read<W>(row * kColumns + column);
    device::Array<Pack<W>, kSums> out;
    if (reader.cut == nullptr) {
      dice(x, x.p, out[kProbability], out[kProbability + 1]);
    } else {
      const Pack<W> weight = reader.weights(x);
      out[kProbability] = generate<W>(
          [&](int i) { return weight[i] * device::softplus(x.logit[i] * (1 - 2 * x.text[i])); });
      out[kProbability + 1] = weight;
    }
    out[kThreshold] = generate<W>([&](int i) { return x.near_text[i] * fabsf(x.error[i]); });
    out[kThreshold + 1] = x.near_text;
    dice(x, x.b, out[kBinary], out[kBinary + 1]);
    return out;
  }

  LOCKSTEP_HD void finish(Index lane, Index column, const Pack<kSums>& total) const {
    for (int row = 0; row < kRows; ++row) {
      sums[(lane * kRows + row) * kColumns + column] = total[row];
    }
  }
};

template <class T>
struct PixelGradients {
  PixelReader<T> reader;
  /// [row, column].
  const float* dsums;
  T* dprobability;
  T* dthreshold;

  template <int W>
  LOCKSTEP_HD Pack<W> of_sum(int row, Index column) const {
    return device::load<W>(dsums + row * kColumns + column);
  }

  template <int W>
  LOCKSTEP_HD Pack<W> of_dice(const Pixels<W>& x, int row, Index column) const {
    const auto intersection = of_sum<W>(row, column);
    const auto both = of_sum<W>(row + 1, column);
    return generate<W>(
        [&](int i) { return x.cared_for[i] * (intersection[i] * x.text[i] + both[i]); });
  }

  /// The derivative of the first term alone by the logit.
  template <int W>
  LOCKSTEP_HD Pack<W> direct(const Pixels<W>& x, Index column) const {
    if (reader.cut == nullptr) {
      const auto dp = of_dice(x, kProbability, column);
      return generate<W>([&](int i) { return dp[i] * x.p[i] * (1 - x.p[i]); });
    }
    const auto dsum = of_sum<W>(kProbability, column);
    const auto weight = reader.weights(x);
    return generate<W>([&](int i) { return dsum[i] * weight[i] * (x.p[i] - x.text[i]); });
  }

  template <int W>
  LOCKSTEP_HD void at(Index row, Index column) const {
    const Index first = row * kColumns + column;
    const Pixels<W> x = reader.template read<W>(first);
    const auto db = of_dice(x, kBinary, column);
    const auto dgap =
        generate<W>([&](int i) { return db[i] * reader.steepness * x.b[i] * (1 - x.b[i]); });
    const auto derror = of_sum<W>(kThreshold, column);
    device::store(dprobability + first, direct(x, column) + generate<W>([&](int i) {
                                          return dgap[i] * x.p[i] * (1 - x.p[i]);
                                        }));
    device::store(dthreshold + first, generate<W>([&](int i) {
                    const float sign = x.error[i] == 0 ? 0.0F : copysignf(1.0F, x.error[i]);
                    return (derror[i] * x.near_text[i] * sign - dgap[i]) * x.t[i] * (1 - x.t[i]);
                  }));
  }
};

std::vector<Operand> inputs_of(graph::Lowering& lower, const Node& node) {
  std::vector<Operand> operands;
  operands.reserve(node.inputs.size());
  for (const Value input : node.inputs) operands.push_back(lower[input]);
  return operands;
}

class SumsGradient final : public graph::Op {
 public:
  explicit SumsGradient(float steepness) : steepness_(steepness) {}

  std::string_view name() const override { return "db_sums.gradient"; }

  void lower(graph::Lowering& lower, const Node& node) const override {
    const std::vector<Operand> inputs = inputs_of(lower, node);
    const Operand dp = lower[node.outputs[0]];
    const Operand dt = lower[node.outputs[1]];
    const float k = steepness_;
    lower.launch("db_sums.gradient", dp.dtype, [=]<class T>(T, Binder& on) {
      device::map(on.queue(), dp.size() / kColumns, kColumns,
                  PixelGradients<T>{PixelReader<T>::bind(on, inputs, k), on.read<float>(inputs[5]),
                                    on.write<T>(dp), on.write<T>(dt)});
    });
  }

 private:
  float steepness_;
};

class Sums final : public graph::Op {
 public:
  explicit Sums(float steepness) : steepness_(steepness) {}

  std::string_view name() const override { return "db_sums"; }

  void lower(graph::Lowering& lower, const Node& node) const override {
    const std::vector<Operand> inputs = inputs_of(lower, node);
    const Operand sums = lower[node.outputs[0]];
    const Index lanes = lower.local_lanes();
    const device::ColumnExtent extent{lanes, inputs[0].size() / (lanes * kColumns), kColumns};
    const float k = steepness_;
    lower.launch("db_sums", inputs[0].dtype, [=]<class T>(T, Binder& on) {
      graph::sum_columns(on, extent,
                         PixelTerms<T>{PixelReader<T>::bind(on, inputs, k), on.write<float>(sums)});
    });
  }

  void derive(graph::Backward& backward) const override {
    std::vector<Value> inputs = backward.node.inputs;
    inputs.push_back(backward.gradient);
    const graph::Type type = backward.graph.type(inputs[0]);
    const std::vector<Value> gradients =
        backward.graph.add(std::make_shared<SumsGradient>(steepness_), inputs, {type, type});
    backward.of_input[0] = gradients[0];
    backward.of_input[1] = gradients[1];
  }

 private:
  float steepness_;
};

/// base + factor * numerator / denominator.
struct Ratio {
  int row;
  float base;
  float factor;
  /// PytorchOCR's first term is 0 for a batch without text, where Dice's loss itself is 1.
  bool zero_without_text;

  LOCKSTEP_HD static float total(const float* sums, int of_row) {
    float sum = 0;
    for (Index column = 0; column < kColumns; ++column) sum += sums[of_row * kColumns + column];
    return sum;
  }
  LOCKSTEP_HD float numerator(const float* sums) const { return total(sums, row); }
  LOCKSTEP_HD float denominator(const float* sums) const { return total(sums, row + 1) + kEpsilon; }
};

struct RatioValue {
  Ratio ratio;
  const float* sums;
  float* term;

  LOCKSTEP_HD void operator()(Index /*only*/) const {
    const float above = ratio.numerator(sums);
    const float value = ratio.base + ratio.factor * above / ratio.denominator(sums);
    *term = ratio.zero_without_text && above == 0 ? 0.0F : value;
  }
};

struct RatioSlopes {
  Ratio ratio;
  const float* sums;
  const float* dterm;
  float* dsums;

  LOCKSTEP_HD void operator()(Index i) const {
    const float below = ratio.denominator(sums);
    const float slope = *dterm * ratio.factor / below;
    const Index row = i / kColumns;
    const float of_denominator =
        row == ratio.row + 1 ? -slope * (ratio.numerator(sums) / below) : 0;
    dsums[i] = row == ratio.row ? slope : of_denominator;
  }
};

/// With a second input, the gradient of the term, it gives that of the sums.
class Term final : public graph::Op {
 public:
  explicit Term(Ratio ratio) : ratio_(ratio) {}

  std::string_view name() const override { return "db_term"; }

  void lower(graph::Lowering& lower, const Node& node) const override {
    const std::vector<Operand> inputs = inputs_of(lower, node);
    const Operand result = lower[node.outputs[0]];
    const Ratio ratio = ratio_;
    lower.launch("db_term", [=](Binder& on) {
      const auto* sums = on.read<float>(inputs[0]);
      auto* out = on.write<float>(result);
      if (inputs.size() == 1) return device::for_each(on.queue(), 1, RatioValue{ratio, sums, out});
      device::for_each(on.queue(), result.size(),
                       RatioSlopes{ratio, sums, on.read<float>(inputs[1]), out});
    });
  }

  void derive(graph::Backward& backward) const override {
    const Value sums = backward.node.inputs[0];
    backward.of_input[0] =
        emit(backward.graph, Term(ratio_), {sums, backward.gradient}, backward.graph.type(sums));
  }

 private:
  Ratio ratio_;
};

}  // namespace

std::vector<graph::Output> db_loss(graph::Graph& graph, const Maps& maps,
                                   const LossOptions& options) {
  const auto [p, t, marks, wanted] = maps;
  const graph::Type type = graph.type(p);
  require(graph.type(t) == type && graph.type(marks) == graph::Type{DType::u8, type.shape} &&
              graph.type(wanted) == graph::Type{DType::f32, type.shape} &&
              element_count(type.shape) % (graph.batch() * kColumns) == 0,
          graph, "db_loss", "four maps of one shape, with a multiple of 8 pixels",
          {p, t, marks, wanted});
  const Value cut = options.mining ? mine(graph, p, marks, options.negative_ratio) : Value{};
  const Value sums =
      lane_sum(graph, emit(graph, Sums(options.steepness), {p, t, marks, wanted, cut},
                           {DType::f32, {kRows, kColumns}, graph::Placement::lane}));
  const auto term = [&](const Ratio& ratio) {
    return emit(graph, Term(ratio), {sums}, {DType::f32, {}, graph::Placement::replicated});
  };
  const float alpha = options.probability_weight;
  return {{"probability", term(options.mining ? Ratio{kProbability, 0, alpha, false}
                                              : Ratio{kProbability, alpha, -2 * alpha, true})},
          {"threshold", term({kThreshold, 0, options.threshold_weight, false})},
          {"binary", term({kBinary, 1, -2, false})}};
}

}  // namespace lockstep::tasks::text
