#pragma once

#include <string>
#include <vector>

#include "lockstep/base/error_analysis.hpp"

namespace lockstep::report {

/// One of ErrorAnalysis::counts, in words.
struct CountedVerdict {
  std::string title;
  std::string meaning;
  const std::vector<Index>* by_class = nullptr;
  Index total = 0;
};

/// Those that `errors` has, "Right" first.
std::vector<CountedVerdict> verdicts_of(const ErrorAnalysis& errors);

/// "At a threshold of 0.4, right: 17 of 20. Missed: 3. False alarms: 1." Empty without counts.
std::string describe_errors(const ErrorAnalysis& errors);

}  // namespace lockstep::report
