#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace lockstep::io {

/// The texts of a safetensors file's `__metadata__`. Throws BadInput if its header is unsound.
std::map<std::string, std::string> read_safetensors_metadata(const std::filesystem::path& path);

}  // namespace lockstep::io
