#pragma once

#include <string_view>

#include "lockstep/base/tensor.hpp"
#include "lockstep/io/tar.hpp"

// The ways in which a pickle and its tensors' data share a file. Each takes the whole file.

namespace lockstep::io::weights {

/// PyTorch's format since 1.6.
NamedTensors read_torch_zip(std::string_view bytes);
/// PyTorch's first format, in which torchvision's original ResNets were published.
NamedTensors read_torch_tar(std::string_view bytes, const TarIndex& members);
/// PyTorch's format between tar and zip, or a single pickle of NumPy arrays.
NamedTensors read_pickles(std::string_view bytes);

}  // namespace lockstep::io::weights
