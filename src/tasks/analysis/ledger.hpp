#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "lockstep/base/error_analysis.hpp"

namespace lockstep::tasks::analysis {

/// What became of a truth, of a prediction, or of a pair of them.
enum class Verdict : std::uint8_t { right, missed, false_alarm, wrong_class, loose, duplicate };

/// Counts verdicts by class, and in a confusion matrix.
class Ledger {
 public:
  /// `verdicts` are those that the task can reach.
  Ledger(Index classes, std::initializer_list<Verdict> verdicts);

  /// Either class may be ErrorAnalysis::kNone. The verdict counts for the truth's, if there is one.
  void add(Verdict verdict, std::int32_t truth, std::int32_t predicted);
  void write(ErrorAnalysis& errors) const;

 private:
  std::map<Verdict, std::vector<Index>> counts_;
  std::map<std::pair<std::int32_t, std::int32_t>, Index> cells_;
};

/// How many of the worst images a report draws.
inline constexpr Index kWorstDrawn = 8;

/// The images of most `badness`, as far as they have any, the worst first. Of equally bad ones the
/// earlier comes first.
std::vector<Index> worst_of(std::span<const double> badness);
/// The first of `worst`, whose items go into Details::worst.
std::span<const Index> drawn_of(const std::vector<Index>& worst);

}  // namespace lockstep::tasks::analysis
