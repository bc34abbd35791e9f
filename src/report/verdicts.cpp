#include "lockstep/report/verdicts.hpp"

#include <array>
#include <numeric>

#include "report/html.hpp"

namespace lockstep::report {

std::vector<CountedVerdict> verdicts_of(const ErrorAnalysis& errors) {
  constexpr std::array<std::array<const char*, 3>, 6> kWords{
      {{"right", "Right", "found as labelled"},
       {"missed", "Missed", "labelled, and not found"},
       {"false_alarm", "False alarms", "found, and not labelled"},
       {"wrong_class", "Wrong classes", "taken for another class"},
       {"loose", "Loose", "found with too little overlap"},
       {"duplicate", "Duplicates", "found once more"}}};
  std::vector<CountedVerdict> verdicts;
  for (const auto& [name, title, meaning] : kWords) {
    const auto found = errors.counts.find(name);
    if (found == errors.counts.end()) continue;
    const std::vector<Index>& counts = found->second;
    verdicts.push_back({title, meaning, &counts, std::reduce(counts.begin(), counts.end())});
  }
  return verdicts;
}

std::string describe_errors(const ErrorAnalysis& errors) {
  const std::vector<CountedVerdict> verdicts = verdicts_of(errors);
  if (verdicts.empty()) return "";
  Index labelled = 0;
  for (std::size_t cell = 0; cell < errors.confusion.count.size(); ++cell) {
    if (errors.confusion.truth[cell] != ErrorAnalysis::kNone)
      labelled += errors.confusion.count[cell];
  }
  const std::string right = grouped(verdicts[0].total) + " of " + grouped(labelled);
  if (!errors.threshold) return fmt::format("Right: {}.", right);
  std::string text = fmt::format("At a threshold of {}, right: {}.", *errors.threshold, right);
  for (std::size_t i = 1; i < verdicts.size(); ++i) {
    if (verdicts[i].total == 0) continue;
    text += fmt::format(" {}: {}.", verdicts[i].title, grouped(verdicts[i].total));
  }
  return text;
}

}  // namespace lockstep::report
