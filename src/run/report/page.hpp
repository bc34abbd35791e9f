#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "run/report/subject.hpp"

namespace lockstep::run::report {

inline constexpr const char* kReportFile = "report.html";

/// One HTML file, without scripts or links to others. Several runs are overlaid; there must be one.
std::string page(std::span<const Subject> runs);

/// Whether an existing `file` is empty, or a page of any version of Lockstep.
bool may_replace(const std::filesystem::path& file);

}  // namespace lockstep::run::report
