#include "run/evaluate/per_class.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/report/verdicts.hpp"

namespace lockstep::run {

void log_per_class(Log& log, const std::map<std::string, std::vector<double>>& per_class,
                   const std::vector<std::string>& class_names) {
  if (per_class.empty()) return;
  std::string table;
  for (const auto& [metric, values] : per_class) table += fmt::format("{:>10}", metric);
  table += "  class";
  for (std::size_t row = 0; row < class_names.size(); ++row) {
    table += '\n';
    for (const auto& [metric, values] : per_class) {
      const bool defined = row < values.size() && !std::isnan(values[row]);
      table += fmt::format("{:>10}", defined ? fmt::format("{:.4f}", values[row]) : "-");
    }
    // Last, and on one line, so that no name can upset the columns.
    std::string name = class_names[row];
    std::ranges::replace(name, '\n', ' ');
    table += "  " + name;
  }
  constexpr std::size_t kMostOnScreen = 100;
  class_names.size() <= kMostOnScreen ? log.info("{}", table) : log.record(table);
}

void log_errors(Log& log, const ErrorAnalysis& errors) {
  if (errors.threshold) log.info("{}", report::describe_errors(errors));
}

}  // namespace lockstep::run
