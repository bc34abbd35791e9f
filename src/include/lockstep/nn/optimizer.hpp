#pragma once

#include <string>
#include <vector>

#include "lockstep/graph/passes.hpp"
#include "lockstep/nn/compression.hpp"
#include "lockstep/nn/selection.hpp"

namespace lockstep::nn {

/// PyTorch's SGD, Adam and AdamW, and MLPerf's LARS. AdamW's decay shrinks the weights themselves,
/// and the others' is added to the gradient.
struct OptimizerOptions {
  enum class Kind { sgd, adam, adamw, lars };

  Kind kind = Kind::sgd;
  double momentum = 0.9;
  bool nesterov = false;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// LARS's coefficient.
  double trust = 0.001;

  double weight_decay = 0;
  /// For a norm's scale.
  double norm_decay = 0;
  /// For biases, a norm's shift among them.
  double bias_decay = 0;
  double bias_lr_factor = 1;
  /// A variable's rate is multiplied by this to the power of its depth.
  double layer_decay = 1;
  ByPrefix lr_factors;
  ByPrefix decays;
  Freezing freezing;

  /// Limits on the gradient before decay; 0 for none.
  double clip_norm = 0;
  /// Whether `clip_norm` limits each parameter's gradient, and not the whole.
  bool clip_each = false;
  double clip_value = 0;

  /// `sparsity` times the sign of each of `sparse_scales` is added to that scale's gradient.
  double sparsity = 0;
  std::vector<std::string> sparse_scales;

  Compression compression;
};

/// `optimizer.*`, but for the rate, which the schedule owns, `gradients.*`, `freeze.*` and
/// `sparsity.strength`.
std::vector<config::Key> optimizer_keys();
OptimizerOptions optimizer_options(const config::Recipe& recipe);

struct Minimization {
  graph::Gradients gradients;
  /// With fp16 activations, a replicated scalar: 1 if the gradients overflowed, so that the update
  /// was skipped, and otherwise 0.
  graph::Value skipped;
};

/// Appends the backward pass of `loss` and an update at `learning_rate`, both replicated scalars.
Minimization minimize(graph::Graph& graph, graph::Value loss, graph::Value learning_rate,
                      const OptimizerOptions& options);

}  // namespace lockstep::nn
