#pragma once

#include <string>

namespace simgpu::ptx {

/// The PTX in one of nvcc's fat binaries from which a GPU of this capability gets its code.
/// Fails if the binary holds no code at all that such a GPU could load.
std::string extract_ptx(const void* fatbin, int capability);

}  // namespace simgpu::ptx
