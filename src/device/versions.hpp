#pragma once

#include <optional>
#include <string>

namespace lockstep::device {

/// As the libraries count: 12040 for CUDA 12.4, and 91900 for cuDNN 9.19.0.
struct CudaVersions {
  int built_cuda = 0;
  int built_cudnn = 0;
  int loaded_cudnn = 0;
  /// The CUDA that the loaded cuDNN was made for.
  int cuda_of_cudnn = 0;
};

std::string cuda_version_text(int version);
std::string cudnn_version_text(int version);

/// A sentence that says why the libraries cannot work together, if they cannot.
std::optional<std::string> library_mismatch(const CudaVersions& versions);

}  // namespace lockstep::device
