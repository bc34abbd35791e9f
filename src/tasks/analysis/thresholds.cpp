#include "tasks/analysis/thresholds.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "lockstep/base/numbers.hpp"

namespace lockstep::tasks::analysis {
namespace {

/// Has few digits, and lies in the middle half of the gap. In fp32 it is above `low`, and not above
/// `high`.
double round_between(float low, float high) {
  const double gap = double{high} - low;
  const double middle = low + gap / 2;
  for (int digits = 2; digits <= std::numeric_limits<double>::digits10; ++digits) {
    const double scale = std::pow(10, digits);
    const double rounded = std::round(middle * scale) / scale;
    if (std::abs(rounded - middle) <= gap / 4 && static_cast<float>(rounded) > low) return rounded;
  }
  return high;
}

}  // namespace

Sweep::Sweep(Claims claims) : claims_(std::move(claims)), right_{0} {
  std::ranges::sort(claims_.all, std::greater(), &Claim::score);
  for (const Claim& claim : claims_.all) right_.push_back(right_.back() + (claim.right ? 1 : 0));
}

double Sweep::f1_of(Index admitted) const {
  return right_[admitted] == 0 ? 0 : 2 * real(right_[admitted]) / real(admitted + claims_.truths);
}

std::optional<double> Sweep::best_threshold() const {
  const std::vector<Claim>& all = claims_.all;
  Index best = 0;
  for (Index admitted = 1; admitted <= std::ssize(all); ++admitted) {
    const bool tied = admitted < std::ssize(all) && all[admitted].score == all[admitted - 1].score;
    if (!tied && f1_of(admitted) > f1_of(best)) best = admitted;
  }
  if (best == 0) return std::nullopt;
  const float next = best < std::ssize(all) ? all[best].score : static_cast<float>(claims_.floor);
  return round_between(next, all[best - 1].score);
}

void Sweep::trace(ErrorAnalysis& errors) const {
  constexpr int kSteps = 100;
  std::set<double> thresholds{errors.threshold.value_or(0), errors.best_threshold.value_or(0)};
  for (int step = 0; step <= kSteps; ++step) thresholds.insert(real(step) / kSteps);
  ErrorAnalysis::Curves& curves = errors.curves;
  for (const double threshold : thresholds) {
    const Index admitted = std::ranges::upper_bound(claims_.all, static_cast<float>(threshold),
                                                    std::greater(), &Claim::score) -
                           claims_.all.begin();
    const double right = real(right_[admitted]);
    curves.threshold.push_back(threshold);
    curves.precision.push_back(admitted > 0 ? right / real(admitted) : NAN);
    curves.recall.push_back(right > 0 ? right / real(claims_.truths) : 0);
    curves.f1.push_back(f1_of(admitted));
  }
}

float settle_threshold(Evaluator& evaluator, const data::Dataset& dataset, Claims claims,
                       double usual) {
  const Sweep sweep(std::move(claims));
  Details& details = evaluator.details();
  details.errors.best_threshold = sweep.best_threshold();
  const ThresholdRule& rule = evaluator.threshold_rule();
  // Scores on test images would flatter a threshold that those images had chosen.
  const bool chooses = rule.may_choose && dataset.scored_name() == "val";
  details.model_threshold = chooses ? details.errors.best_threshold : rule.stored;
  details.errors.threshold = details.model_threshold.value_or(usual);
  sweep.trace(details.errors);
  return static_cast<float>(*details.errors.threshold);
}

}  // namespace lockstep::tasks::analysis
