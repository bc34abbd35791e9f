#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "lockstep/report/reported_run.hpp"

namespace lockstep::report {

inline constexpr const char* kReportFile = "report.html";

/// One HTML file, without scripts or links to others. Several runs are overlaid; there must be one.
std::string page(std::span<const ReportedRun> runs);

/// Whether `file` is a page of any version of Lockstep.
bool is_page(const std::filesystem::path& file);
/// Whether `file` is a page about runs with the names of `runs`.
bool is_page_of(const std::filesystem::path& file, std::span<const ReportedRun> runs);

}  // namespace lockstep::report
