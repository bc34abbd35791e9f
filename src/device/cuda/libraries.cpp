#include "device/cuda/cudnn.hpp"
#include "device/cuda/simulator.hpp"
#include "device/cuda_libraries.hpp"

namespace lockstep::device {

std::map<std::string, std::string> cuda_libraries() {
  return {{"CUDA", cuda::marked_if_simulated(cuda_version_text(CUDART_VERSION))},
          {"cuDNN", cuda::marked_if_simulated(cuda::cudnn_version())}};
}

}  // namespace lockstep::device
