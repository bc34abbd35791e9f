#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lockstep::tools {

struct WrittenReport {
  std::filesystem::path file;
  /// If a report on other runs had this name, a sentence on where it was moved; otherwise empty.
  std::string moved;
};

/// Writes one HTML page on `runs`, which it overlays: folders, results files or checkpoints.
/// Without `out`, the page is report.html in a lone run's folder, FILE.html beside a lone FILE.h5,
/// and report.html in the current folder for several. Throws BadInput rather than replace a file
/// that is no report.
WrittenReport write_report(const std::vector<std::filesystem::path>& runs,
                           std::filesystem::path out = {});

}  // namespace lockstep::tools
