#pragma once

#include <filesystem>

#include "lockstep/run/job.hpp"

namespace lockstep::tools {

/// Collective. Writes a run's or a checkpoint's model in the format that `out`'s extension names:
/// `.weights` for Darknet, with a `.cfg` and a `.names` beside it. Unless `overwrite`, throws
/// BadInput if one of them exists with other contents.
void export_model(const run::Job& job, const std::filesystem::path& model,
                  const std::filesystem::path& out, bool overwrite);

}  // namespace lockstep::tools
