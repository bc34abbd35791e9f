#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/data/pack.hpp"

namespace lockstep::data {

/// Whether `root` is a folder of datasets in which the re-identification dataset `name` is found.
bool holds_identities(const std::filesystem::path& root, const std::string& name);

/// The names in `choice` that are passed over, because `root` is one other dataset.
std::vector<std::string> unused_names(const std::filesystem::path& root,
                                      const DatasetChoice& choice);

}  // namespace lockstep::data
