#include "lockstep/nn/optimizer.hpp"

#include <algorithm>
#include <array>
#include <iterator>

#include "lockstep/base/error.hpp"
#include "lockstep/config/recipe.hpp"

#include "nn/ops/loss_scale.hpp"
#include "nn/ops/power_sgd.hpp"
#include "nn/ops/update.hpp"

namespace lockstep::nn {
namespace {

graph::Exchange exchange_for(const Compression& compression) {
  if (compression.kind == Compression::Kind::powersgd) return graph::Exchange::none;
  return compression.lossy() ? graph::Exchange::bf16 : graph::Exchange::exact;
}

}  // namespace

std::vector<config::Key> optimizer_keys() {
  using config::kOptional;
  using config::number;
  std::vector<config::Key> keys{
      config::text("optimizer.kind", "sgd",
                   "SGD, Adam or AdamW as in PyTorch, or LARS as in MLPerf.")
          .one_of({"sgd", "adam", "adamw", "lars"}),
      number("optimizer.momentum", "0.9", "The momentum of SGD and LARS.").at_least(0).below(1),
      config::flag("optimizer.nesterov", "false", "Whether the momentum is Nesterov's."),
      config::numbers("optimizer.betas", "[0.9, 0.999]", "Adam's two decay rates.")
          .of_length(2)
          .at_least(0)
          .below(1),
      number("optimizer.epsilon", "1e-8", "Added to Adam's denominator.").at_least(1e-30),
      number("optimizer.trust", "0.001",
             "For `lars`: a weight's step at a rate of 1, as a share of its norm.")
          .above(0),
      number("optimizer.weight_decay", "0",
             "L2 decay, added to the gradient. `adamw` takes it from the weights instead.")
          .at_least(0),
      number("optimizer.norm_decay", kOptional,
             "The decay of norms' scales, if it differs. `adamw` and `lars` have none unless this "
             "is set.")
          .at_least(0),
      number("optimizer.bias_decay", kOptional,
             "The decay of biases and of norms' shifts, if it differs. `adamw` and `lars` have "
             "none unless this is set.")
          .at_least(0),
      number("optimizer.bias_lr_factor", "1", "Multiplies the rate of biases and of norms' shifts.")
          .at_least(0),
      number("optimizer.layer_decay", "1",
             "Each layer of the backbone has this share of the rate of the layer above it.")
          .above(0)
          .at_most(1),
      config::texts(
          "optimizer.lr_factors", "[]",
          "PREFIX=FACTOR multiplies the rate of tensors whose names start so. The longest "
          "prefix counts."),
      config::texts("optimizer.decays", "[]",
                    "PREFIX=DECAY replaces the decay of tensors whose names start so."),
      number("optimizer.clip_norm", "0", "Scale the gradient down to this norm; 0 for no limit.")
          .at_least(0),
      config::flag("optimizer.clip_each", "false",
                   "Apply `optimizer.clip_norm` to each tensor by itself."),
      number("optimizer.clip_value", "0", "Clamp each element of the gradient; 0 for no limit.")
          .at_least(0),
      number("sparsity.strength", "0",
             "Times its sign, this is added to the gradient of each batch-norm scale that `prune` "
             "can rank.")
          .at_least(0),
  };
  std::ranges::move(Freezing::keys(), std::back_inserter(keys));
  std::ranges::move(compression_keys(), std::back_inserter(keys));
  return keys;
}

OptimizerOptions optimizer_options(const config::Recipe& recipe) {
  using Kind = OptimizerOptions::Kind;
  Kind kind = Kind::sgd;
  if (recipe.text("optimizer.kind") == "adam") kind = Kind::adam;
  if (recipe.text("optimizer.kind") == "adamw") kind = Kind::adamw;
  if (recipe.text("optimizer.kind") == "lars") kind = Kind::lars;
  const auto decay = [&](std::string_view key) {
    if (recipe.has(key)) return recipe.number(key);
    return kind == Kind::adamw || kind == Kind::lars ? 0 : recipe.number("optimizer.weight_decay");
  };
  const std::vector<double> betas = recipe.numbers("optimizer.betas");
  return {.kind = kind,
          .momentum = recipe.number("optimizer.momentum"),
          .nesterov = recipe.flag("optimizer.nesterov"),
          .beta1 = betas[0],
          .beta2 = betas[1],
          .epsilon = recipe.number("optimizer.epsilon"),
          .trust = recipe.number("optimizer.trust"),
          .weight_decay = recipe.number("optimizer.weight_decay"),
          .norm_decay = decay("optimizer.norm_decay"),
          .bias_decay = decay("optimizer.bias_decay"),
          .bias_lr_factor = recipe.number("optimizer.bias_lr_factor"),
          .layer_decay = recipe.number("optimizer.layer_decay"),
          .lr_factors = {recipe, "optimizer.lr_factors"},
          .decays = {recipe, "optimizer.decays"},
          .freezing = Freezing(recipe),
          .clip_norm = recipe.number("optimizer.clip_norm"),
          .clip_each = recipe.flag("optimizer.clip_each"),
          .clip_value = recipe.number("optimizer.clip_value"),
          .sparsity = recipe.number("sparsity.strength"),
          .compression = compression_of(recipe)};
}

Minimization minimize(graph::Graph& graph, graph::Value loss, graph::Value learning_rate,
                      const OptimizerOptions& options) {
  options.lr_factors.check(graph.variables());
  options.decays.check(graph.variables());
  if (options.layer_decay != 1 &&
      std::ranges::none_of(graph.variables().all(),
                           [](const graph::Variable& variable) { return variable.depth > 0; })) {
    throw BadInput(
        "optimizer.layer_decay needs a backbone with numbered layers, and this model has none. Set "
        "it to 1, and give parts their rates with optimizer.lr_factors.");
  }
  const bool scaled = graph.variables().activation_dtype() == DType::f16;
  const graph::Value one = graph.constant(Tensor::from_floats({}, std::array{1.0F}));
  const graph::Value scale = scaled ? loss_scale(graph) : one;
  Minimization result{differentiate(graph, loss, scale, exchange_for(options.compression))};
  const bool low_rank = options.compression.kind == Compression::Kind::powersgd;
  const graph::Value overflow =
      low_rank ? sum_in_low_rank(graph, result.gradients, scale, options.compression.rank)
               : any_overflow(graph, graph.whole_bank(result.gradients.bank));
  if (scaled) result.skipped = overflow;
  update_parameters(graph, result, learning_rate, low_rank ? one : scale, options);
  if (scaled) adapt_loss_scale(graph, result.skipped);
  return result;
}

}  // namespace lockstep::nn
