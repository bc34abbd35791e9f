#pragma once

#include <filesystem>
#include <string>

#include "lockstep/run/job.hpp"

namespace lockstep::tools {

/// Writes a page about shards, or about a raw dataset, which it packs into the job's cache. What
/// `--skip-bad` would leave out is shown, not refused. `format` may be empty. Not collective.
void inspect_dataset(const run::Job& job, const std::filesystem::path& data,
                     const std::string& format, bool multi_label, const std::filesystem::path& out);

}  // namespace lockstep::tools
