#include "tasks/classify/scores.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lockstep/base/numbers.hpp"

namespace lockstep::tasks::classify {
namespace {

double mean_of_defined(std::vector<double> values) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  return std::accumulate(values.begin(), values.end(), 0.0) / real(std::ssize(values));
}

/// What the model says of one class in one image.
struct Verdict {
  float logit = 0;
  bool present = false;
};

/// Without interpolation. Equal logits pass any threshold together.
double mean_precision(std::vector<Verdict> verdicts) {
  std::ranges::sort(verdicts, std::greater(), &Verdict::logit);
  double sum = 0;
  double found = 0;
  double found_before = 0;
  for (Index i = 0; i < std::ssize(verdicts); ++i) {
    if (verdicts[i].present) ++found;
    if (i + 1 < std::ssize(verdicts) && verdicts[i + 1].logit == verdicts[i].logit) continue;
    sum += (found - found_before) * found / real(i + 1);
    found_before = found;
  }
  return found > 0 ? sum / found : NAN;
}

/// A logit of 0 is a probability of a half.
double f1_of(const std::vector<Verdict>& verdicts) {
  double present = 0;
  double claimed = 0;
  double right = 0;
  for (const Verdict& verdict : verdicts) {
    if (verdict.present) ++present;
    if (verdict.logit >= 0) ++claimed;
    if (verdict.logit >= 0 && verdict.present) ++right;
  }
  return present > 0 ? 2 * right / (present + claimed) : NAN;
}

}  // namespace

Metrics score_classes(std::span<const float> hits, std::span<const std::int32_t> labels,
                      Index classes, Details& details) {
  std::vector<double> recalls(classes);
  std::vector<double> samples(classes);
  for (std::size_t i = 0; i < labels.size(); ++i) {
    recalls[labels[i]] += hits[i];
    ++samples[labels[i]];
  }
  for (Index i = 0; i < classes; ++i) recalls[i] = samples[i] > 0 ? recalls[i] / samples[i] : NAN;
  details.per_class["top1"] = recalls;
  return {{"top1", std::accumulate(hits.begin(), hits.end(), 0.0) / real(std::ssize(hits))},
          {kBalancedAccuracy, mean_of_defined(recalls)}};
}

Metrics score_tags(std::span<const float> logits, const std::vector<ClassSet>& truths,
                   Index classes, Details& details) {
  std::vector<double> precisions;
  std::vector<double> f1;
  std::vector<Verdict> verdicts(truths.size());
  for (std::int32_t label = 0; label < classes; ++label) {
    for (std::size_t i = 0; i < truths.size(); ++i) {
      verdicts[i] = {logits[i * classes + label], std::ranges::binary_search(truths[i], label)};
    }
    precisions.push_back(mean_precision(verdicts));
    f1.push_back(f1_of(verdicts));
  }
  details.per_class = {{"mAP", precisions}, {"f1", f1}};
  return {{"mAP", mean_of_defined(precisions)}, {"f1", mean_of_defined(f1)}};
}

}  // namespace lockstep::tasks::classify
