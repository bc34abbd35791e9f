#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "lockstep/base/tensor.hpp"

namespace lockstep::io {

/// Every tensor, in its stored type; booleans become bytes. Throws BadInput for a file that is
/// damaged, is something else, or holds a type that DType lacks.
NamedTensors read_safetensors(const std::filesystem::path& path);

/// The texts of a safetensors file's `__metadata__`. Throws BadInput if its header is unsound.
std::map<std::string, std::string> read_safetensors_metadata(const std::filesystem::path& path);

/// A whole safetensors file. What is not UTF-8 in a name or a text becomes U+FFFD.
std::string safetensors_bytes(const NamedTensors& tensors,
                              const std::map<std::string, std::string>& metadata);

}  // namespace lockstep::io
