#pragma once

#include <filesystem>

#include "lockstep/base/error.hpp"
#include "lockstep/run/job.hpp"

namespace lockstep::tools {

/// Collective. Examines the hosts and links of the job, predicts the step time of `recipe` unless
/// that is empty, and logs its recommendations. Only a failed self-check is a failure; advice is
/// not.
ExitCode doctor(const run::Job& job, const std::filesystem::path& recipe);

}  // namespace lockstep::tools
