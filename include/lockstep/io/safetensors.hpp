#pragma once

#include <filesystem>

#include "lockstep/base/tensor.hpp"

namespace lockstep::io {

/// Every tensor, in its stored type; booleans become bytes. Throws BadInput for a file that is
/// damaged, is something else, or holds a type that DType lacks.
NamedTensors read_safetensors(const std::filesystem::path& path);

}  // namespace lockstep::io
