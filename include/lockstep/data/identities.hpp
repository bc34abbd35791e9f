#pragma once

#include <filesystem>
#include <string>

namespace lockstep::data {

/// Whether `root` is a folder of datasets in which the re-identification dataset `name` is found.
bool holds_identities(const std::filesystem::path& root, const std::string& name);

}  // namespace lockstep::data
