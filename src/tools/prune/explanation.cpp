#include "tools/prune/explanation.hpp"

#include "lockstep/base/format.hpp"
#include "lockstep/store/scale_spread.hpp"

namespace lockstep::tools {
namespace {

/// With fewer scales than this near zero, sparsity training has not taken.
constexpr double kLeastSparse = 0.05;

std::string row(std::string_view name, int digits, double before, double after) {
  const std::string change = before > 0 ? fmt::format("{:+.1f}%", 100 * (after / before - 1)) : "";
  return fmt::format("\n  {:<22}{:>12.{}f}{:>12.{}f}{:>10}", name, before, digits, after, digits,
                     change);
}

}  // namespace

std::string describe_ranking(const Ranking& ranking, PruneMethod method) {
  return fmt::format(
      "Method {} ranks {}. {}\nThe largest safe ratio, which takes only those, is {:.2f}.",
      name_of(method),
      counted(ranking.size(), method == PruneMethod::layer ? "residual block" : "channel"),
      store::describe_spread(store::scale_spread(ranking.scales())), ranking.safe_ratio());
}

std::string comparison(const ModelScore& before, const ModelScore& after) {
  std::string table = fmt::format("  {:<22}{:>12}{:>12}", "", "before", "after");
  for (const char* metric : {"AP50", "AP"}) {
    if (!before.evaluation.metrics.contains(metric)) continue;
    table +=
        row(metric, 4, before.evaluation.metrics.at(metric), after.evaluation.metrics.at(metric));
  }
  return table +
         row("parameters", 0, static_cast<double>(before.parameters),
             static_cast<double>(after.parameters)) +
         row("GFLOPs an image", 3, before.cost.flops / 1e9, after.cost.flops / 1e9) +
         row("latency at batch 1, ms", 2, 1e3 * before.cost.seconds, 1e3 * after.cost.seconds);
}

std::string cause_of_loss(const config::Recipe& recipe, const Ranking& ranking, PruneMethod method,
                          const Trial& trial) {
  const double safe = ranking.safe_ratio();
  const double strength = recipe.number("sparsity.strength");
  const Index mode = sparsity_mode_for(method);
  if (strength > 0 && !ranking.prepared_by(recipe.integer("sparsity.mode")) && trial.ratio > safe) {
    return fmt::format(
        "The model was trained with sparsity.mode {}, but method {} ranks the layers of mode {}. "
        "Leave out --method, or train with --set sparsity.mode={}.",
        recipe.integer("sparsity.mode"), name_of(method), mode, mode);
  }
  if (safe < kLeastSparse && strength == 0) {
    return fmt::format(
        "The model has had no sparsity training: next to none of its batch-norm scales is near "
        "zero, so the channels that would go are in use. First train on from it with --set "
        "sparsity.mode={} --set sparsity.strength=0.001, until the log shows many scales near "
        "zero. "
        "A run of only some hundred steps needs a strength nearer 0.1.",
        mode);
  }
  if (safe < kLeastSparse) {
    return fmt::format(
        "Sparsity training at strength {} has driven next to none of the batch-norm scales to "
        "zero, so the channels that would go are in use. Train longer, or with a larger "
        "sparsity.strength.",
        strength);
  }
  if (trial.ratio > safe) {
    return fmt::format(
        "The ratio {} is beyond the {:.2f} of the scales that are near zero, so channels that are "
        "in use would go. Try --ratio {:.2f} or --ratio auto, or go on with sparsity training.",
        trial.ratio, safe, safe);
  }
  if (method == PruneMethod::shortcut) {
    return "Method shortcut ranks a residual chain's channels by its first layer alone, so some "
           "that would go may be in use in its later layers. Try --method slim.";
  }
  return "What would go is constant, so the loss comes from the borders of the feature maps, where "
         "folding is not exact, or from statistics of too few batches. Raise "
         "--calibration-batches; fine-tuning usually recovers the rest.";
}

}  // namespace lockstep::tools
