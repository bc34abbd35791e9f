#pragma once

#include <map>
#include <string>

namespace lockstep::device {

/// The versions of CUDA and cuDNN, by name. It needs no GPU, and is empty in a build without CUDA.
std::map<std::string, std::string> cuda_libraries();

}  // namespace lockstep::device
