#pragma once

#include <cmath>
#include <cstdint>

#include "lockstep/device/kernels/pack.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

/// Batch norm is two ops. The first finds each channel's statistics, and passes no gradient. The
/// second normalises with them, and its derivative includes their dependence on x. Running the
/// second again therefore needs no exchange and moves no running mean.
namespace lockstep::graph {

/// The rows of the statistics, a replicated [3, C].
enum class StatisticsRow { mean, inverse_deviation, gain };
inline constexpr Index kStatisticsRows = 3;

/// The statistics of the global batch; the running statistics move towards them.
Value batch_statistics(Graph& graph, Value x, const BatchNormVariables& variables,
                       const BatchNormOptions& options);
Value running_statistics(Graph& graph, const BatchNormVariables& variables,
                         const BatchNormOptions& options);

/// The statistics and the shift on the device.
struct ChannelNorms {
  const float* statistics;
  const float* shift;
  Index channels;

  template <int W>
  LOCKSTEP_HD device::Pack<W> get(StatisticsRow row, Index c) const {
    return device::load<W>(statistics + static_cast<Index>(row) * channels + c);
  }

  template <int W>
  LOCKSTEP_HD device::Pack<W> centred(const device::Pack<W>& x, Index c) const {
    const auto mean = get<W>(StatisticsRow::mean, c);
    return device::generate<W>([&](int i) { return x[i] - mean[i]; });
  }

  /// The norm's output, before it is rounded.
  template <int W>
  LOCKSTEP_HD device::Pack<W> output(const device::Pack<W>& centred_x, Index c) const {
    const auto gain = get<W>(StatisticsRow::gain, c);
    const auto beta = device::load<W>(shift + c);
    return device::generate<W>([&](int i) { return fmaf(centred_x[i], gain[i], beta[i]); });
  }
};

/// The inputs of the normalising op. The residual is optional.
struct NormInputs {
  static constexpr std::size_t kX = 0;
  static constexpr std::size_t kStatistics = 1;
  static constexpr std::size_t kScale = 2;
  static constexpr std::size_t kShift = 3;
  static constexpr std::size_t kResidual = 4;
};

struct NormKind {
  /// Whether the statistics came from x.
  bool of_batch = true;
  /// The activation that follows the norm. After a residual, it is only ever ReLU.
  Activation activation = Activation::linear;
};

/// The backward pass of a ReLU after a residual needs only the signs of its output. In training,
/// and if the channels are whole packs, the op has a second output for them: a byte for each pack.
template <int W>
LOCKSTEP_HD std::uint8_t pack_signs(const device::Pack<W>& values) {
  unsigned bits = 0;
  LOCKSTEP_UNROLL
  for (int k = 0; k < W; ++k) bits |= (values[k] > 0 ? 1U : 0U) << k;
  return static_cast<std::uint8_t>(bits);
}

/// The inverse of `pack_signs`: 1 for each value that was positive, and 0 for the others.
template <int W>
LOCKSTEP_HD device::Pack<W> unpack_signs(unsigned bits) {
  return device::generate<W>([&](int k) { return (bits >> k & 1U) != 0 ? 1.0F : 0.0F; });
}

/// The node's output of packed signs, if it has one and ends a residual block.
inline Value signs_of(const Node& node, NormKind kind) {
  const bool ends_block = kind.activation == Activation::relu && node.inputs[NormInputs::kResidual];
  return ends_block && node.outputs.size() > 1 ? node.outputs[1] : Value{};
}

void derive_norm(Backward& backward, NormKind kind);
/// For the normalising op, with running statistics and before it has absorbed anything.
void batch_norm_to_onnx(OnnxGraph& onnx, const Node& node);

}  // namespace lockstep::graph
