#include "lockstep/tools/report.hpp"

#include <algorithm>

#include "lockstep/io/outputs.hpp"
#include "lockstep/report/page.hpp"

namespace lockstep::tools {
namespace {

namespace fs = std::filesystem;

fs::path default_file(const std::vector<fs::path>& runs) {
  if (runs.size() > 1) return report::kReportFile;
  if (fs::is_directory(runs[0])) return runs[0] / report::kReportFile;
  return fs::path(runs[0]).replace_extension(".html");
}

/// A short name that two runs share gives way to their paths.
void tell_apart(std::vector<report::ReportedRun>& subjects, const std::vector<fs::path>& runs) {
  for (std::size_t i = 0; i < runs.size(); ++i) {
    if (std::ranges::count(runs, subjects[i].name, report::short_name) > 1) {
      subjects[i].name = runs[i];
    }
  }
}

}  // namespace

WrittenReport write_report(const std::vector<fs::path>& runs, fs::path out) {
  if (runs.empty()) throw BadInput("RUN is missing.");
  std::vector<report::ReportedRun> subjects(runs.size());
  std::ranges::transform(runs, subjects.begin(), report::read_reported_run);
  tell_apart(subjects, runs);
  if (out.empty()) out = default_file(runs);
  io::Outputs files(out.parent_path(),
                    "is not a report of Lockstep's. Name another file with --out.");
  files.expect({out.filename()}, [&](const fs::path& file) {
    if (!report::is_page(file)) return io::Origin::unknown;
    // A run's own page stays that when its folder is renamed.
    std::error_code ignored;
    const bool own = runs.size() == 1 && fs::equivalent(file, default_file(runs), ignored);
    return own || report::is_page_of(file, subjects) ? io::Origin::same_job : io::Origin::other_job;
  });
  io::write_file(files.drafts() / out.filename(), report::page(subjects));
  return {out, files.commit()};
}

}  // namespace lockstep::tools
