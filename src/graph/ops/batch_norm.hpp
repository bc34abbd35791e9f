#pragma once

#include <cmath>

#include "lockstep/device/kernels/pack.hpp"
#include "lockstep/graph/image_ops.hpp"
#include "lockstep/graph/op.hpp"

/// Batch norm is two ops. The first finds each channel's statistics, and passes no gradient. The
/// second normalises with them, and its derivative includes their dependence on x. Running the
/// second again therefore needs no exchange and moves no running mean.
namespace lockstep::graph {

/// The rows of the statistics, a replicated [3, C].
enum class StatisticsRow { mean, inverse_deviation, gain };
inline constexpr Index kStatisticsRows = 3;

/// Of the global batch; the running statistics move towards them.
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
  /// What follows. After a residual, that is only ever ReLU.
  Activation activation = Activation::linear;
};

void derive_norm(Backward& backward, NormKind kind);
/// For the normalising op, with running statistics and before it has absorbed anything.
void batch_norm_to_onnx(OnnxGraph& onnx, const Node& node);

}  // namespace lockstep::graph
