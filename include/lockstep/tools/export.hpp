#pragma once

#include <filesystem>

#include "lockstep/run/job.hpp"

namespace lockstep::tools {

/// Collective. Writes a model in the format that `out`'s extension names:
/// `.weights` for Darknet, with a `.cfg` and a `.names` beside it. Unless `overwrite`, throws
/// BadInput if one of them exists with other contents. A recipe takes its classes from the job's
/// data.
void export_model(const run::Job& job, const std::filesystem::path& model,
                  const std::filesystem::path& out, bool overwrite);

}  // namespace lockstep::tools
