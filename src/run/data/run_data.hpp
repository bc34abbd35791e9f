#pragma once

#include <filesystem>

#include "lockstep/run/job.hpp"
#include "lockstep/store/checkpoint.hpp"

// A run's provenance says where its data is, so that later commands need no --data.
namespace lockstep::run {

/// The run's own folder, from which data that has moved with it is found.
inline constexpr const char* kRunFolderFact = "run";

/// What the job was told of its data.
store::Facts data_facts(const Job& job);

/// Collective. `job` with the data of the run's latest job, unless it has its own. Only rank 0
/// needs `run`. Throws BadInput if that data is gone.
Job with_data_of_run(const Job& job, const std::filesystem::path& run);

}  // namespace lockstep::run
