#include "lockstep/device/kernels/norm_formulas.hpp"
#include "lockstep/graph/onnx.hpp"

#include "graph/lane_tree.hpp"
#include "graph/ops/batch_norm.hpp"

namespace lockstep::graph {
namespace {

using device::kStatisticsRows;
using device::StatisticsRow;

/// Each lane's mean and M2, into [lane, 2, C]: Chan's formula for many parts, around the mean of
/// the first.
struct LaneMoments {
  const float* chunks;
  Index chunks_per_lane;
  Index rows;
  Index channels;
  float* moments;

  LOCKSTEP_HD device::Pack<2> chunk(Index lane, Index number, Index c) const {
    const float* own = chunks + 2 * (lane * chunks_per_lane + number) * channels + c;
    return {{own[0], own[channels]}};
  }

  LOCKSTEP_HD device::Pack<2> terms(Index number, const device::Pack<2>& own,
                                    const device::Pack<2>& first) const {
    const Index left = rows - number * device::kChunkRows;
    const float gap = own[0] - first[0];
    const float pull =
        gap * static_cast<float>(left < device::kChunkRows ? left : device::kChunkRows);
    return {{pull, fmaf(gap, pull, own[1])}};
  }

  LOCKSTEP_HD void finish(Index lane, Index c, const device::Pack<2>& sums) const {
    const auto total = device::NormMoments<float>::finished(sums, rows, chunk(lane, 0, c)[0]);
    moments[2 * lane * channels + c] = total[0];
    moments[(2 * lane + 1) * channels + c] = total[1];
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

/// Inputs: scale, running mean, running variance, and the chunks' moments unless the running
/// statistics are used.
class Statistics final : public Op {
 public:
  Statistics(const BatchNormOptions& options, Index lane_rows)
      : options_(options), lane_rows_(lane_rows) {}

  std::string_view name() const override { return "batch_norm.statistics"; }
  bool stops_gradient() const override { return true; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand scale = lower[node.inputs[0]];
    const Operand mean = lower[node.inputs[1]];
    const Operand variance = lower[node.inputs[2]];
    const Operand chunks = lower[node.inputs[3]];
    const Operand statistics = lower[node.outputs[0]];
    const Index channels = scale.size();
    const auto writer = [=, epsilon = options_.epsilon](Binder& on) {
      return StatisticsWriter{on.read<float>(scale), epsilon, channels,
                              on.write<float>(statistics)};
    };
    if (!chunks) {
      return lower.launch("batch_norm.running_statistics", [=](Binder& on) {
        device::for_each(on.queue(), channels,
                         FromRunning{writer(on), on.read<float>(mean), on.read<float>(variance)});
      });
    }
    const device::ColumnExtent extent{chunks.shape[0], chunks.shape[1], channels};
    const Operand parts = lower.temporary(DType::f32, {extent.groups, 2, channels});
    const auto of_lanes = [=, rows = lane_rows_](Binder& on) {
      return LaneMoments{on.read<float>(chunks), extent.rows, rows, channels,
                         on.write<float>(parts)};
    };
    const MomentMerger merger{channels, static_cast<float>(lane_rows_)};
    merge_all_lanes(lower, std::string(name()), extent, of_lanes, parts, channels, merger,
                    [=, momentum = options_.momentum](Binder& on, const BoundTree& tree) {
                      return FromBatch{tree,
                                       merger,
                                       writer(on),
                                       momentum,
                                       on.update<float>(mean),
                                       on.update<float>(variance)};
                    });
  }

  const BatchNormOptions& options() const { return options_; }

  /// ONNX has one operator for both ops; see batch_norm_to_onnx.
  void to_onnx(OnnxGraph& /*onnx*/, const Node& /*node*/) const override {}

 private:
  BatchNormOptions options_;
  Index lane_rows_;
};

Value statistics_of(Graph& graph, Value chunks, Index lane_rows,
                    const BatchNormVariables& variables, const BatchNormOptions& options) {
  return emit(
      graph, Statistics(options, lane_rows),
      {variables.scale, variables.running_mean, variables.running_variance, chunks},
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
  std::vector inputs{x};
  inputs.resize(NormInputs::kCount);
  const Value chunks = emit(graph, NormPassOp(device::NormPass::moments, Activation::linear),
                            inputs, chunks_of(graph, x));
  const Index lane_rows = element_count(shape) / shape.back() / graph.lanes().count();
  return statistics_of(graph, chunks, lane_rows, variables, in_phase);
}

Value running_statistics(Graph& graph, const BatchNormVariables& variables,
                         const BatchNormOptions& options) {
  return statistics_of(graph, Value{}, 0, variables, options);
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
