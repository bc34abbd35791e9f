#pragma once

#include <filesystem>

#include "lockstep/data/dataset.hpp"
#include "lockstep/run/job.hpp"

namespace lockstep::run {

/// Collective. Opens the dataset that rank 0 has in `root_folder`. A host that does not see it
/// there takes the job's data from its own disk, and packs it if it is raw. Throws BadInput unless
/// all ranks then have the same dataset.
data::Dataset open_on_each_host(const Job& job, const data::PackOptions& options,
                                const std::filesystem::path& root_folder);

}  // namespace lockstep::run
