#include "lockstep/graph/column_sums.hpp"
#include "lockstep/graph/onnx.hpp"

#include "graph/lane_tree.hpp"
#include "graph/ops/batch_norm.hpp"

namespace lockstep::graph {
namespace {

/// Each lane's mean and M2 (the sum of squared deviations), into [lane, 2, C]. The sums are taken
/// around one of the lane's own values, so that a large mean does not cancel.
template <class T>
struct LaneMoments {
  static constexpr int kSums = 2;
  const T* x;
  Index rows;
  Index pivot_row;
  Index channels;
  float* moments;

  LOCKSTEP_HD const T* pivot(Index lane) const { return x + (lane * rows + pivot_row) * channels; }

  template <int W>
  LOCKSTEP_HD device::Array<device::Pack<W>, 2> terms(Index lane, Index row, Index c) const {
    const auto value = device::load<W>(x + row * channels + c);
    const auto centre = device::load<W>(pivot(lane) + c);
    const auto offset = device::generate<W>([&](int i) { return value[i] - centre[i]; });
    return {{offset, device::generate<W>([&](int i) { return offset[i] * offset[i]; })}};
  }

  LOCKSTEP_HD void finish(Index lane, Index c, const device::Pack<2>& sums) const {
    const float mean_offset = sums[0] / static_cast<float>(rows);
    const float m2 = fmaf(-mean_offset, sums[0], sums[1]);
    moments[2 * lane * channels + c] = to_float(pivot(lane)[c]) + mean_offset;
    moments[(2 * lane + 1) * channels + c] = m2 < 0 ? 0.0F : m2;
  }
};

struct Moments {
  /// In lanes.
  float count;
  float mean;
  float m2;
};

/// Chan's formula.
struct MomentMerger {
  using Part = Moments;
  static constexpr int kSums = 2;
  using Sums = device::Array<double, kSums>;

  Index channels;
  float rows_per_lane;

  LOCKSTEP_HD Moments load(const float* slot, Index c, int lanes) const {
    return {static_cast<float>(lanes), slot[c], slot[channels + c]};
  }
  LOCKSTEP_HD void store(float* slot, Index c, const Moments& part) const {
    slot[c] = part.mean;
    slot[channels + c] = part.m2;
  }
  LOCKSTEP_HD Moments merge(const Moments& a, const Moments& b) const {
    const float count = a.count + b.count;
    const float gap = b.mean - a.mean;
    const float pull = gap * (b.count / count);
    return {count, a.mean + pull, a.m2 + b.m2 + gap * pull * (a.count * rows_per_lane)};
  }

  // Raw moments cancel, but fp64 has 29 bits to spare.
  LOCKSTEP_HD Sums to_sums(const Moments& part) const {
    const double mean = part.mean;
    return {{mean, part.m2 + mean * mean * rows_per_lane}};
  }
  LOCKSTEP_HD Moments from_sums(const Sums& sums, int lanes) const {
    const double mean = sums[0] / lanes;
    const double m2 = sums[1] - mean * sums[0] * rows_per_lane;
    return {static_cast<float>(lanes), static_cast<float>(mean),
            static_cast<float>(m2 < 0 ? 0 : m2)};
  }
};

struct StatisticsWriter {
  const float* scale;
  float epsilon;
  Index channels;
  float* statistics;

  LOCKSTEP_HD void write(Index c, float mean, float variance) const {
    const float inverse_deviation = 1 / sqrtf(variance + epsilon);
    at(StatisticsRow::mean, c) = mean;
    at(StatisticsRow::inverse_deviation, c) = inverse_deviation;
    at(StatisticsRow::gain, c) = scale[c] * inverse_deviation;
  }
  LOCKSTEP_HD float& at(StatisticsRow row, Index c) const {
    return statistics[static_cast<Index>(row) * channels + c];
  }
};

struct FromBatch {
  BoundTree tree;
  MomentMerger merger;
  StatisticsWriter writer;
  float momentum;
  float* running_mean;
  float* running_variance;

  LOCKSTEP_HD void operator()(Index c) const {
    const Moments total = tree.fold(merger, c);
    const float count = total.count * merger.rows_per_lane;
    writer.write(c, total.mean, total.m2 / count);
    running_mean[c] = (1 - momentum) * running_mean[c] + momentum * total.mean;
    running_variance[c] =
        (1 - momentum) * running_variance[c] + momentum * (total.m2 / (count - 1));
  }
};

struct FromRunning {
  StatisticsWriter writer;
  const float* running_mean;
  const float* running_variance;

  LOCKSTEP_HD void operator()(Index c) const {
    writer.write(c, running_mean[c], running_variance[c]);
  }
};

/// Inputs: scale, running mean, running variance, and x unless the running statistics are used.
class Statistics final : public Op {
 public:
  explicit Statistics(const BatchNormOptions& options) : options_(options) {}

  std::string_view name() const override { return "batch_norm.statistics"; }
  bool stops_gradient() const override { return true; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand scale = lower[node.inputs[0]];
    const Operand mean = lower[node.inputs[1]];
    const Operand variance = lower[node.inputs[2]];
    const Operand x = lower[node.inputs[3]];
    const Operand statistics = lower[node.outputs[0]];
    const Index channels = scale.size();
    const auto writer = [=, epsilon = options_.epsilon](Binder& on) {
      return StatisticsWriter{on.read<float>(scale), epsilon, channels,
                              on.write<float>(statistics)};
    };
    if (!x) {
      return lower.launch("batch_norm.running_statistics", [=](Binder& on) {
        device::for_each(on.queue(), channels,
                         FromRunning{writer(on), on.read<float>(mean), on.read<float>(variance)});
      });
    }
    const MomentMerger merger{channels, static_cast<float>(lane_extent(lower, x).rows)};
    const Tree tree = gather_tree(lower, lane_moments(lower, x), channels, merger);
    lower.launch("batch_norm.statistics", [=, momentum = options_.momentum](Binder& on) {
      device::for_each(on.queue(), channels,
                       FromBatch{tree.bind(on), merger, writer(on), momentum, on.write<float>(mean),
                                 on.write<float>(variance)});
    });
  }

  const BatchNormOptions& options() const { return options_; }

  /// ONNX has one operator for both ops; see batch_norm_to_onnx.
  void to_onnx(OnnxGraph& /*onnx*/, const Node& /*node*/) const override {}

 private:
  static Operand lane_moments(Lowering& lower, const Operand& x) {
    const device::ColumnExtent extent = lane_extent(lower, x);
    const Operand moments = lower.temporary(DType::f32, {extent.groups, 2, extent.columns});
    // The middle of the first image: a corner, next to the padding, is often an outlier.
    const Index pivot = x.shape.size() == 4 ? x.shape[1] / 2 * x.shape[2] + x.shape[2] / 2 : 0;
    lower.launch("batch_norm.moments", x.dtype, [=]<class T>(T, Binder& on) {
      sum_columns(on, extent,
                  LaneMoments<T>{on.read<T>(x), extent.rows, pivot, extent.columns,
                                 on.write<float>(moments)});
    });
    return moments;
  }

  BatchNormOptions options_;
};

Value statistics_of(Graph& graph, Value x, const BatchNormVariables& variables,
                    const BatchNormOptions& options) {
  return emit(
      graph, Statistics(options),
      {variables.scale, variables.running_mean, variables.running_variance, x},
      {DType::f32, {kStatisticsRows, graph.type(variables.scale).shape[0]}, Placement::replicated});
}

}  // namespace

Value batch_statistics(Graph& graph, Value x, const BatchNormVariables& variables,
                       const BatchNormOptions& options) {
  const Shape shape = graph.type(x).shape;
  if (element_count(shape) == shape.back()) {
    throw BadInput("batch norm has one value for each channel to train on; use a larger batch");
  }
  BatchNormOptions in_phase = options;
  if (graph.phase() == Phase::calibration) in_phase.momentum = 1;
  return statistics_of(graph, x, variables, in_phase);
}

Value running_statistics(Graph& graph, const BatchNormVariables& variables,
                         const BatchNormOptions& options) {
  return statistics_of(graph, Value{}, variables, options);
}

void batch_norm_to_onnx(OnnxGraph& onnx, const Node& node) {
  const Node source =
      *onnx.graph().made_by(node.inputs[NormInputs::kStatistics], "batch_norm.statistics");
  const float epsilon = dynamic_cast<const Statistics&>(*source.op).options().epsilon;
  const std::vector inputs{node.inputs[NormInputs::kX], node.inputs[NormInputs::kScale],
                           node.inputs[NormInputs::kShift], source.inputs[1], source.inputs[2]};
  onnx.same_as({node.op, inputs, node.outputs}, "BatchNormalization", {{"epsilon", epsilon}});
}

}  // namespace lockstep::graph
