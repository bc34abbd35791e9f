#include "device/versions.hpp"

#include <fmt/format.h>

namespace lockstep::device {

std::string cuda_version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::string cudnn_version_text(int version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

std::optional<std::string> library_mismatch(const CudaVersions& versions) {
  constexpr const char* kRemedy = "put the build's own first in LD_LIBRARY_PATH, or build again";
  const auto& [built_cuda, built_cudnn, loaded_cudnn, cuda_of_cudnn] = versions;
  // A later cuDNN of the same major version serves an earlier build, but not the other way round.
  if (loaded_cudnn / 100 < built_cudnn / 100 || loaded_cudnn / 10000 != built_cudnn / 10000) {
    return fmt::format("cuDNN {} was loaded, and this build needs {}; {}",
                       cudnn_version_text(loaded_cudnn), cudnn_version_text(built_cudnn), kRemedy);
  }
  if (cuda_of_cudnn / 1000 != built_cuda / 1000) {
    return fmt::format("the cuDNN {} that was loaded is for CUDA {}, and this build is for {}; {}",
                       cudnn_version_text(loaded_cudnn), cuda_version_text(cuda_of_cudnn),
                       cuda_version_text(built_cuda), kRemedy);
  }
  return std::nullopt;
}

}  // namespace lockstep::device
