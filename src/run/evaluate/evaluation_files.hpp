#pragma once

#include <filesystem>

#include "lockstep/report/pictures.hpp"
#include "lockstep/run/log.hpp"
#include "lockstep/store/results.hpp"
#include "lockstep/tasks/evaluator.hpp"

// What `eval` writes: a results file, and the details' files beside it, which take its name.

namespace lockstep::run {

/// Throws BadInput if a file that `eval` did not write is in the way.
void check_evaluation_files(const std::filesystem::path& results);

/// The files of an evaluation of other weights, data or settings are kept.
void write_evaluation_files(const std::filesystem::path& results, const store::History& history,
                            const store::JobRecord& job, const tasks::Details& details,
                            const std::vector<report::Picture>& worst, Log& log);

}  // namespace lockstep::run
