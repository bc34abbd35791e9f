#include "lockstep/tasks/predictor.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lockstep/base/error.hpp"

namespace lockstep::tasks {

std::vector<std::vector<PredictedItem>> Predictor::match(Evaluator& /*evaluator*/,
                                                         Tensor&& /*features*/, Index /*queries*/,
                                                         Index /*most*/) const {
  throw Failure("this model gives no features to match");
}

std::vector<float> probabilities(const std::vector<float>& logits, OutputKind kind) {
  std::vector<float> shares(logits.size());
  if (kind == OutputKind::tags) {
    std::ranges::transform(logits, shares.begin(), [](double logit) {
      return static_cast<float>(1 / (1 + std::exp(-logit)));
    });
    return shares;
  }
  const double highest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - highest);
  std::ranges::transform(logits, shares.begin(), [&](float logit) {
    return static_cast<float>(std::exp(logit - highest) / sum);
  });
  return shares;
}

std::vector<PredictedItem> top_classes(const std::vector<float>& logits, Index most,
                                       OutputKind kind) {
  std::vector<std::int32_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<PredictedItem> top(std::min(most, std::ssize(logits)));
  std::ranges::partial_sort(order, order.begin() + std::ssize(top), std::less(),
                            [&](std::int32_t label) { return std::pair(-logits[label], label); });
  const std::vector<float> shares = probabilities(logits, kind);
  for (std::size_t i = 0; i < top.size(); ++i) top[i] = {order[i], shares[order[i]]};
  return top;
}

}  // namespace lockstep::tasks
