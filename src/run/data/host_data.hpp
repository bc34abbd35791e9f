#pragma once

#include <filesystem>
#include <string>

#include "lockstep/data/dataset.hpp"
#include "lockstep/run/job.hpp"

namespace lockstep::run {

/// Collective. What the first rank of this host passes, which may not be empty.
std::string from_first_of_host(comm::World& world, const std::string& own);

/// Collective. Opens the dataset that rank 0 has in `root_folder`. A host that does not see it
/// there takes the job's data from its own disk, and packs it if it is raw. Throws BadInput unless
/// all ranks then have the same dataset.
data::Dataset open_on_each_host(const Job& job, const data::PackOptions& options,
                                const std::filesystem::path& root_folder);

}  // namespace lockstep::run
