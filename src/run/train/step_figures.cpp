#include "run/train/step_figures.hpp"

#include <cmath>

#include "lockstep/store/results.hpp"

namespace lockstep::run {

void require_finite_loss(const Step& step) {
  if (std::isfinite(step.result.loss)) return;
  std::string culprits;
  for (const auto& [name, value] : step.result.terms) {
    if (std::isfinite(value)) continue;
    culprits += fmt::format("{}{} is {}", culprits.empty() ? ": " : ", ", name, std::abs(value));
  }
  throw Failure(
      "The loss is not finite at step {}{}. Training diverged: try a lower optimizer.lr "
      "or a longer warm-up.",
      step.number, culprits);
}

store::Table::Row figures_of(const Step& step) {
  store::Table::Row figures{{"loss", step.result.loss}, {"lr", step.learning_rate}};
  if (step.result.terms.size() == 1) return figures;
  for (const auto& [name, value] : step.result.terms)
    figures[store::kLossTermPrefix + name] = value;
  return figures;
}

}  // namespace lockstep::run
