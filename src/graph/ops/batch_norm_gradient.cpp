#include "lockstep/device/kernels/merge_chunks.hpp"

#include "graph/lane_tree.hpp"
#include "graph/ops/batch_norm.hpp"

// With g the gradient at the norm's own output: dshift = sum g, and dscale = sum g (x - mean) over
// the deviation. One pass forms those sums, and after their exchange a second forms dx.
namespace lockstep::graph {
namespace {

using device::StatisticsRow;

/// Each lane's dshift and dscale, `stride` apart.
struct LaneGradients {
  const float* chunks;
  Index chunks_per_lane;
  Index channels;
  const float* statistics;
  float* dshift;
  float* dscale;
  Index stride;

  LOCKSTEP_HD float statistic(StatisticsRow row, Index c) const {
    return statistics[static_cast<Index>(row) * channels + c];
  }

  LOCKSTEP_HD device::Pack<2> chunk(Index lane, Index number, Index c) const {
    const float* sums = chunks + 2 * (lane * chunks_per_lane + number) * channels + c;
    return {{sums[0], sums[channels]}};
  }
  LOCKSTEP_HD static device::Pack<2> terms(Index /*number*/, const device::Pack<2>& own,
                                           const device::Pack<2>& /*first*/) {
    return own;
  }
  LOCKSTEP_HD void finish(Index lane, Index c, const device::Pack<2>& sums) const {
    dshift[lane * stride + c] = sums[0];
    dscale[lane * stride + c] = sums[1] * statistic(StatisticsRow::inverse_deviation, c);
  }
};

/// A parameter's gradient that every rank knows whole, written as parts: itself in the part that
/// has lane 0, and zeros in the others.
struct WholeAsParts {
  float* first;
  Index count;
  Index stride;
  bool has_lane_0;

  static WholeAsParts bind(Binder& on, const std::vector<std::pair<Range, Operand>>& parts,
                           bool has_lane_0) {
    for (const auto& part : parts) on.write(part.second);
    const Operand& first = parts[0].second;
    return {on.write<float>(first), std::ssize(parts),
            parts[parts.size() > 1 ? 1 : 0].second.offset - first.offset, has_lane_0};
  }

  LOCKSTEP_HD void write(Index c, float whole) const {
    // Adding 0 makes -0 into +0, as the zeros of other ranks would.
    for (Index i = 0; i < count; ++i) first[i * stride + c] = i == 0 && has_lane_0 ? whole + 0 : 0;
  }
};

struct FromAllLanes {
  BoundTree tree;
  LaneGradients lanes;
  float inverse_count;
  float* correction;
  WholeAsParts dshift;
  WholeAsParts dscale;

  LOCKSTEP_HD void operator()(Index c) const {
    const float plain = tree.fold(Adder{}, c);
    const float weighted = tree.fold(Adder{}, lanes.channels + c);
    const float factor = -inverse_count * lanes.statistic(StatisticsRow::gain, c);
    correction[c] = factor * weighted * lanes.statistic(StatisticsRow::inverse_deviation, c);
    correction[lanes.channels + c] = factor * plain;
    dshift.write(c, plain);
    dscale.write(c, weighted);
  }
};

/// Inputs: the chunks and the statistics. Outputs: dshift, dscale and, if the statistics came from
/// the batch, the correction of dx.
class GradientTotals final : public Op {
 public:
  /// `count` is that of a channel's values in the global batch, or 0 for running statistics.
  explicit GradientTotals(Index count) : count_(count) {}

  std::string_view name() const override { return "batch_norm.gradient_totals"; }
  bool can_sum_subtrees() const override { return count_ > 0; }

  void lower(Lowering& lower, const Node& node) const override {
    const Operand chunks = lower[node.inputs[0]];
    const Operand statistics = lower[node.inputs[1]];
    const Index channels = chunks.columns();
    const device::ColumnExtent extent{chunks.shape[0], chunks.shape[1], channels};
    const auto lanes_into = [=](Binder& on, float* dshift, float* dscale, Index stride) {
      return LaneGradients{on.read<float>(chunks),
                           extent.rows,
                           channels,
                           on.read<float>(statistics),
                           dshift,
                           dscale,
                           stride};
    };
    if (count_ == 0) {
      const Operand dshift = lower[node.outputs[0]];
      const Operand dscale = lower[node.outputs[1]];
      return lower.launch(std::string(name()), [=](Binder& on) {
        merge_chunks(on.queue(), extent,
                     lanes_into(on, on.write<float>(dshift), on.write<float>(dscale), channels),
                     device::NothingMore{});
      });
    }

    const Operand parts = lower.temporary(DType::f32, {extent.groups, 2, channels});
    const auto of_lanes = [=](Binder& on) {
      auto* first = on.write<float>(parts);
      return lanes_into(on, first, on.tracing() ? nullptr : first + channels, 2 * channels);
    };
    const auto dshift = lower.parts(node.outputs[0]);
    const auto dscale = lower.parts(node.outputs[1]);
    const Operand correction = lower[node.outputs[2]];
    const bool has_lane_0 = lower.lanes().local_lanes().begin == 0;
    const float inverse_count = 1 / static_cast<float>(count_);
    merge_all_lanes(lower, std::string(name()), extent, of_lanes, parts, 2 * channels, Adder{},
                    [=](Binder& on, const BoundTree& tree) {
                      return FromAllLanes{
                          tree,
                          {.channels = channels, .statistics = on.read<float>(statistics)},
                          inverse_count,
                          on.write<float>(correction),
                          WholeAsParts::bind(on, dshift, has_lane_0),
                          WholeAsParts::bind(on, dscale, has_lane_0)};
                    });
  }

 private:
  Index count_;
};

}  // namespace

void derive_norm(Backward& backward, const NormPassOp& op, bool of_batch) {
  Graph& graph = backward.graph;
  const Node& node = backward.node;
  std::vector<Value> in(NormInputs::kCount);
  for (const std::size_t i : {NormInputs::kX, NormInputs::kStatistics, NormInputs::kShift})
    in[i] = node.inputs[i];
  in[NormInputs::kDy] = backward.gradient;
  const Type type = graph.type(in[NormInputs::kX]);

  // At the end of a residual block the shortcut needs g too, so the first pass keeps it. That pass
  // also adds the gradients from the next block's two branches, which saves a pass of their own.
  const bool ends_block = op.activation() == Activation::relu && node.inputs[NormInputs::kResidual];
  std::vector<Value> of_sums = in;
  std::vector outputs{chunks_of(graph, in[NormInputs::kX])};
  if (ends_block) {
    of_sums[NormInputs::kSigns] = op.signs_of(node);
    if (!op.signs_of(node)) of_sums[NormInputs::kY] = node.outputs[0];
    if (const auto sum = graph.made_by(backward.gradient, "add")) {
      of_sums[NormInputs::kDy] = sum->inputs[0];
      of_sums[NormInputs::kSecondDy] = sum->inputs[1];
    }
    outputs.push_back(type);
  }
  const auto sums =
      graph.add(std::make_shared<NormPassOp>(device::NormPass::gradient_sums, op.activation()),
                of_sums, outputs);
  if (ends_block) in[NormInputs::kDy] = sums[1];

  const Index channels = type.shape.back();
  outputs.assign(2, {DType::f32, {channels}, Placement::lane});
  if (of_batch) outputs.push_back({DType::f32, {2, channels}, Placement::replicated});
  const auto totals = graph.add(
      std::make_shared<GradientTotals>(of_batch ? element_count(type.shape) / channels : 0),
      {sums[0], in[NormInputs::kStatistics]}, outputs);
  if (of_batch) in[NormInputs::kCorrection] = totals[2];

  backward.of_input[NormInputs::kX] =
      emit(graph,
           NormPassOp(device::NormPass::input_gradient,
                      ends_block ? Activation::linear : op.activation()),
           in, type);
  backward.of_input[NormInputs::kShift] = totals[0];
  backward.of_input[NormInputs::kScale] = totals[1];
  backward.of_input[NormInputs::kResidual] = in[NormInputs::kDy];
}

}  // namespace lockstep::graph
