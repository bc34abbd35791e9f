#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/report/reported_run.hpp"

#include "report/html.hpp"

// The parts of the page. Each is empty if no run has anything for it. A run's colour is its place.

namespace lockstep::report {

using Runs = std::span<const ReportedRun>;

Html summary(Runs runs);
Html recipe_differences(Runs runs);
Html training_curves(Runs runs);
Html metric_curves(Runs runs);
Html mistakes(Runs runs);
Html class_figures(Runs runs);
Html predictions(Runs runs);
Html samples(Runs runs);
Html time_per_rank(Runs runs);
Html scale_histogram(Runs runs);
Html recipe_and_provenance(Runs runs);

/// Empty without a confusion matrix.
Html confusion(const ErrorAnalysis& errors, const std::vector<std::string>& classes);

/// The metrics worth seeing first: those that are also given for each class, or else the first few.
std::vector<std::string> headline_metrics(Runs runs);
/// NaN if the table has no such figure.
double last_value(const store::Table& table, const std::string& column);
/// The latest job's step time on its slowest rank; NaN if it has timed no step.
double seconds_per_step(const ReportedRun& run);
/// The run's recipe by dotted key. It need not be one that this Lockstep could train.
std::map<std::string, std::string> recipe_of(const ReportedRun& run);

/// A run's name for a legend, which a lone run does without.
inline std::string label(Runs runs, std::size_t i) {
  return runs.size() == 1 ? "" : runs[i].name;
}
/// `part` of each run, under its name if there are several.
Html for_each_run(Runs runs, Html (*part)(const ReportedRun& run));
Html remark(std::string_view text);
/// In as many columns as show the pictures at about `scale`.
Html gallery(const std::vector<Picture>& pictures, double scale, const std::string& explanation);

struct PageSection {
  const char* id;
  const char* title;
  /// If it is empty, the section is left out.
  Html content;
};

/// A whole page but for its opening mark. `kind` follows "Lockstep" above the title.
std::string page_of(const char* kind, const std::string& title, const Html& header,
                    const std::vector<PageSection>& sections, const std::string& footer);

}  // namespace lockstep::report
