#include "tasks/analysis/ledger.hpp"

#include <algorithm>
#include <array>

namespace lockstep::tasks::analysis {

Ledger::Ledger(Index classes, std::initializer_list<Verdict> verdicts) {
  for (const Verdict verdict : verdicts) counts_[verdict].resize(classes);
}

void Ledger::add(Verdict verdict, std::int32_t truth, std::int32_t predicted) {
  constexpr std::int32_t kNone = ErrorAnalysis::kNone;
  ++counts_.at(verdict).at(truth == kNone ? predicted : truth);
  if (verdict != Verdict::loose) {
    ++cells_[{truth, predicted}];
    return;
  }
  // The diagonal has only what is right.
  ++cells_[{truth, kNone}];
  ++cells_[{kNone, predicted}];
}

void Ledger::write(ErrorAnalysis& errors) const {
  constexpr std::array kNames{"right",       "missed", "false_alarm",
                              "wrong_class", "loose",  "duplicate"};
  for (const auto& [verdict, counts] : counts_) {
    errors.counts[kNames.at(static_cast<std::size_t>(verdict))] = counts;
  }
  for (const auto& [classes, count] : cells_) {
    errors.confusion.truth.push_back(classes.first);
    errors.confusion.predicted.push_back(classes.second);
    errors.confusion.count.push_back(count);
  }
}

std::vector<Index> worst_of(std::span<const double> badness) {
  constexpr std::size_t kListed = 100;
  std::vector<Index> worst;
  for (Index image = 0; image < std::ssize(badness); ++image) {
    if (badness[image] > 0) worst.push_back(image);
  }
  std::ranges::stable_sort(worst, std::greater(), [&](Index image) { return badness[image]; });
  worst.resize(std::min(worst.size(), kListed));
  return worst;
}

std::span<const Index> drawn_of(const std::vector<Index>& worst) {
  return std::span(worst).first(std::min(std::ssize(worst), kWorstDrawn));
}

}  // namespace lockstep::tasks::analysis
