#pragma once

#include <functional>

#include "lockstep/device/norm.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/graph/ops.hpp"

/// Batch norm first finds each channel's statistics, through which no gradient passes. It then
/// normalises with them, and that op's derivative includes their dependence on x. Running it again
/// therefore needs no exchange and moves no running mean.
namespace lockstep::graph {

/// The statistics of the global batch; the running statistics move towards them.
Value batch_statistics(Graph& graph, Value x, const BatchNormVariables& variables,
                       const BatchNormOptions& options);
Value running_statistics(Graph& graph, const BatchNormVariables& variables,
                         const BatchNormOptions& options);

/// The inputs of every NormPassOp, most of them optional, as device::NormOperands describes them.
struct NormInputs {
  static constexpr std::size_t kX = 0;
  static constexpr std::size_t kStatistics = 1;
  /// Only there to be given its gradient.
  static constexpr std::size_t kScale = 2;
  static constexpr std::size_t kShift = 3;
  static constexpr std::size_t kResidual = 4;
  static constexpr std::size_t kResidualStatistics = 5;
  static constexpr std::size_t kResidualShift = 6;
  static constexpr std::size_t kDy = 7;
  static constexpr std::size_t kSecondDy = 8;
  static constexpr std::size_t kSigns = 9;
  static constexpr std::size_t kY = 10;
  static constexpr std::size_t kCorrection = 11;
  static constexpr std::size_t kCount = 12;
};

using NormBinding = std::function<device::NormOperands(Binder&)>;

/// One pass of a norm over activations. Its outputs are:
///
///     moments         the chunks
///     output          y, and in training perhaps room for its signs
///     gradient_sums   the chunks, and optionally g and the chunks of the residual's norm
///     input_gradient  dx
class NormPassOp : public Op {
 public:
  /// After a residual, the activation is only ever ReLU or none.
  NormPassOp(device::NormPass pass, Activation activation) : pass_(pass), activation_(activation) {}

  device::NormPass pass() const { return pass_; }
  Activation activation() const { return activation_; }
  /// Whether a convolution has the arithmetic for its activation.
  bool suits_convolution() const {
    return activation_ == Activation::linear || activation_ == Activation::relu;
  }

  std::string_view name() const override;
  bool stops_gradient() const override { return pass_ == device::NormPass::moments; }
  void lower(Lowering& lower, const Node& node) const override;
  NormBinding bind(Lowering& lower, const Node& node) const;

  /// The output pass's signs, if it has room for them and ends a residual block.
  Value signs_of(const Node& node) const;

 private:
  device::NormPass pass_;
  Activation activation_;
};

/// What a pass of sums over `x` gives.
Type chunks_of(const Graph& graph, Value x);

/// `of_batch` says whether the statistics came from x.
void derive_norm(Backward& backward, const NormPassOp& op, bool of_batch);
/// For the normalising op, with running statistics and before it has absorbed anything.
void batch_norm_to_onnx(OnnxGraph& onnx, const Node& node);

}  // namespace lockstep::graph
