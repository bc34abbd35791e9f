#include "tasks/analysis/comparison.hpp"

#include <algorithm>

#include "lockstep/base/numbers.hpp"

namespace lockstep::tasks::analysis {
namespace {

/// A prediction that overlaps an object less than this has nothing to do with it.
constexpr double kLeastLooseOverlap = 0.1;

}  // namespace

Comparison::Comparison(std::string file, std::vector<Truth> truths,
                       std::vector<PredictedItem> found,
                       const std::function<double(Index, Index)>& overlap, double least_overlap)
    : file_(std::move(file)),
      truths_(std::move(truths)),
      found_(std::move(found)),
      least_overlap_(least_overlap),
      overlaps_(found_.size()) {
  std::vector<bool> taken(truths_.size());
  for (Index i = 0; i < std::ssize(found_); ++i) {
    for (Index truth = 0; truth < std::ssize(truths_); ++truth) {
      const double share = overlap(i, truth);
      if (share >= kLeastLooseOverlap) overlaps_[i].push_back({truth, share});
    }
    const auto match_among = [&](bool counting) {
      return nearest(i, least_overlap_, [&](Index number) {
        const Truth& truth = truths_[number];
        return truth.counts == counting && truth.label == found_[i].label &&
               (truth.crowd || !taken[number]);
      });
    };
    Index match = match_among(true);
    if (match == kNeither) match = match_among(false);
    if (match != kNeither) taken[match] = true;
    matches_.push_back(match);
  }
}

Index Comparison::nearest(Index found, double least,
                          const std::function<bool(Index)>& accept) const {
  Index best = kNeither;
  for (const auto& [truth, share] : overlaps_[found]) {
    if (share < least || !accept(truth)) continue;
    least = share;
    best = truth;
  }
  return best;
}

void Comparison::add_to(Claims& claims) const {
  claims.truths += std::ranges::count(truths_, true, &Truth::counts);
  for (std::size_t i = 0; i < found_.size(); ++i) {
    const bool matched = matches_[i] != kNeither;
    if (!matched || truths_[matches_[i]].counts) claims.all.push_back({found_[i].score, matched});
  }
}

std::vector<Comparison::Outcome> Comparison::judge(float threshold) const {
  std::vector<Outcome> outcomes;
  std::vector<bool> settled(truths_.size());
  const auto is_open = [&](Index truth) { return truths_[truth].counts && !settled[truth]; };
  const auto pair_up = [&](Verdict verdict, Index truth, Index found) {
    if (truth == kNeither) return false;
    outcomes.push_back({verdict, truth, found});
    settled[truth] = true;
    return true;
  };

  std::vector<Index> unmatched;
  for (Index i = 0; i < std::ssize(found_) && found_[i].score >= threshold; ++i) {
    if (matches_[i] == kNeither) {
      unmatched.push_back(i);
    } else if (truths_[matches_[i]].counts) {
      pair_up(Verdict::right, matches_[i], i);
    }
  }
  // An open truth of its own class would have matched, so this one is of another.
  std::vector<Index> misplaced;
  for (const Index i : unmatched) {
    if (!pair_up(Verdict::wrong_class, nearest(i, least_overlap_, is_open), i)) {
      misplaced.push_back(i);
    }
  }
  for (const Index i : misplaced) {
    const auto is_meant = [&](Index truth) {
      return is_open(truth) && truths_[truth].label == found_[i].label;
    };
    if (nearest(i, least_overlap_, [&](Index truth) { return settled[truth]; }) != kNeither) {
      outcomes.push_back({Verdict::duplicate, kNeither, i});
    } else if (!pair_up(Verdict::loose, nearest(i, kLeastLooseOverlap, is_meant), i)) {
      outcomes.push_back({Verdict::false_alarm, kNeither, i});
    }
  }
  for (Index truth = 0; truth < std::ssize(truths_); ++truth) {
    if (is_open(truth)) outcomes.push_back({Verdict::missed, truth});
  }
  return outcomes;
}

Index Comparison::add_to(Ledger& ledger, float threshold) const {
  Index mistakes = 0;
  for (const auto& [verdict, truth, found] : judge(threshold)) {
    ledger.add(verdict, truth == kNeither ? ErrorAnalysis::kNone : truths_[truth].label,
               found == kNeither ? ErrorAnalysis::kNone : found_[found].label);
    if (verdict != Verdict::right) ++mistakes;
  }
  return mistakes;
}

void analyse(Evaluator& evaluator, const data::Dataset& dataset,
             const std::vector<Comparison>& images, Ledger ledger, const ScoreRange& scores) {
  Claims claims{.floor = scores.floor};
  for (const Comparison& image : images) image.add_to(claims);
  const float threshold = settle_threshold(evaluator, dataset, std::move(claims), scores.usual);
  std::vector<double> mistakes;
  mistakes.reserve(images.size());
  for (const Comparison& image : images) mistakes.push_back(real(image.add_to(ledger, threshold)));

  Details& details = evaluator.details();
  ErrorAnalysis& errors = details.errors;
  ledger.write(errors);
  errors.worst = worst_of(mistakes);
  for (const Index image : errors.worst) errors.worst_files.push_back(images[image].file());
  for (const Index image : drawn_of(errors.worst)) details.worst[image] = images[image].found();
}

}  // namespace lockstep::tasks::analysis
