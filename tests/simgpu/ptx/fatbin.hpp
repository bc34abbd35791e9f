#pragma once

#include <string>

namespace simgpu::ptx {

struct Image {
  std::string ptx;
  int ptx_capability;     ///< The virtual architecture.
  int binary_capability;  ///< Of the machine code: the GPU's own if the driver compiles the PTX.
};

/// The PTX in one of nvcc's fat binaries from which a GPU of this capability gets its code.
/// Fails if the binary holds no code at all that such a GPU could load.
Image extract_ptx(const void* fatbin, int capability);

}  // namespace simgpu::ptx
