#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/store/status.hpp"

namespace lockstep::cli {

/// One operand of `status`.
struct ListedRun {
  std::string name;
  store::RunStatus run;
  /// Why it is no run; empty if it is one.
  std::string fault;
};

/// For each run, its values of the recipe's keys in which the runs differ, and `--data` if their
/// datasets do. A key that a run does not set has no entry.
std::vector<std::map<std::string, std::string>> differing_settings(
    const std::vector<ListedRun>& runs);

/// A row for each run. Columns beyond `width` go on in a block below, unless that is 0.
std::string status_table(const std::vector<ListedRun>& runs, std::size_t width);

}  // namespace lockstep::cli
