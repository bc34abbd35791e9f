#pragma once

#include <filesystem>
#include <vector>

namespace lockstep::tools {

/// Writes one HTML page on `runs`, which it overlays: folders, results files or checkpoints.
/// Returns its path. Without `out`, that is report.html in a lone run's folder, FILE.html beside a
/// lone FILE.h5, and report.html in the current folder for several. Throws BadInput rather than
/// replace a file that is no report.
std::filesystem::path write_report(const std::vector<std::filesystem::path>& runs,
                                   std::filesystem::path out = {});

}  // namespace lockstep::tools
