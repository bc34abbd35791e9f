#include "lockstep/nn/optimizer.hpp"

#include <array>

#include "lockstep/base/error.hpp"
#include "lockstep/config/recipe.hpp"

#include "nn/ops/loss_scale.hpp"
#include "nn/ops/update.hpp"

namespace lockstep::nn {

std::vector<config::Key> optimizer_keys() {
  using config::kOptional;
  using config::number;
  return {
      config::text("optimizer.kind", "sgd", "The update rule, as in PyTorch.")
          .one_of({"sgd", "adam"}),
      number("optimizer.momentum", "0.9", "SGD's momentum.").at_least(0).below(1),
      config::flag("optimizer.nesterov", "false", "Whether SGD's momentum is Nesterov's."),
      config::numbers("optimizer.betas", "[0.9, 0.999]", "Adam's two decay rates.")
          .of_length(2)
          .at_least(0)
          .below(1),
      number("optimizer.epsilon", "1e-8", "Added to Adam's denominator.").at_least(1e-30),
      number("optimizer.weight_decay", "0", "L2 decay, added to the gradient.").at_least(0),
      number("optimizer.norm_decay", kOptional, "The decay of norms' scales, if it differs.")
          .at_least(0),
      number("optimizer.bias_decay", kOptional,
             "The decay of biases and of norms' shifts, if it differs.")
          .at_least(0),
      number("optimizer.bias_lr_factor", "1", "Multiplies the rate of biases and of norms' shifts.")
          .at_least(0),
  };
}

OptimizerOptions optimizer_options(const config::Recipe& recipe) {
  using Kind = OptimizerOptions::Kind;
  const auto decay = [&](std::string_view key) {
    return recipe.number(recipe.has(key) ? key : "optimizer.weight_decay");
  };
  const std::vector<double> betas = recipe.numbers("optimizer.betas");
  return {.kind = recipe.text("optimizer.kind") == "adam" ? Kind::adam : Kind::sgd,
          .momentum = recipe.number("optimizer.momentum"),
          .nesterov = recipe.flag("optimizer.nesterov"),
          .beta1 = betas[0],
          .beta2 = betas[1],
          .epsilon = recipe.number("optimizer.epsilon"),
          .weight_decay = recipe.number("optimizer.weight_decay"),
          .norm_decay = decay("optimizer.norm_decay"),
          .bias_decay = decay("optimizer.bias_decay"),
          .bias_lr_factor = recipe.number("optimizer.bias_lr_factor")};
}

Minimization minimize(graph::Graph& graph, graph::Value loss, graph::Value learning_rate,
                      const OptimizerOptions& options) {
  const bool scaled = graph.variables().activation_dtype() == DType::f16;
  const graph::Value scale =
      scaled ? loss_scale(graph) : graph.constant(Tensor::from_floats({}, std::array{1.0F}));
  Minimization result{differentiate(graph, loss, scale)};
  if (scaled) result.skipped = any_overflow(graph, graph.whole_bank(result.gradients.bank));
  update_parameters(graph, result, learning_rate, scale, options);
  if (scaled) adapt_loss_scale(graph, result.skipped);
  return result;
}

}  // namespace lockstep::nn
