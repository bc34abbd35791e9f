#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "lockstep/base/tensor.hpp"

namespace lockstep::io {

inline constexpr std::uint64_t kMaxWeightBytes = std::uint64_t{16} << 30U;

/// The one tensor of a Darknet file: all the numbers after its header, which name nothing.
inline constexpr const char* kDarknetTensor = "darknet";

/// The model's tensors in a file of any of these formats, told apart by content: safetensors;
/// torch.save's zip, legacy and tar forms; a pickle of NumPy arrays, as Paddle's .pdparams is;
/// Darknet's .weights. Pickles are read as data, and nothing that they name is ever called. The
/// prefixes that DataParallel and torch.compile add are removed. Throws BadInput.
NamedTensors read_weights(const std::filesystem::path& path);

/// Whether the name ends as those of weights files do.
bool names_weights(std::string_view name);

}  // namespace lockstep::io
