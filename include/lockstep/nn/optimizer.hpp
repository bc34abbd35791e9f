#pragma once

#include <vector>

#include "lockstep/graph/passes.hpp"
#include "lockstep/nn/compression.hpp"

namespace lockstep::nn {

/// PyTorch's SGD and Adam, and MLPerf's LARS. In all, decay is added to the gradient.
struct OptimizerOptions {
  enum class Kind { sgd, adam, lars };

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

  Compression compression;
};

/// `optimizer.*`, but for the rate, which the schedule owns, and `gradients.*`.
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
