#include "lockstep/device/cuda/simulator.hpp"
#include "lockstep/device/cuda_libraries.hpp"

#include "device/cuda/cudnn.hpp"

namespace lockstep::device {

std::map<std::string, std::string> cuda_libraries() {
  return {{"CUDA", cuda::marked_if_simulated(cuda_version_text(CUDART_VERSION))},
          {"cuDNN", cuda::marked_if_simulated(cuda::cudnn_version())}};
}

}  // namespace lockstep::device
