#include "lockstep/device/device.hpp"

#include "lockstep/base/error.hpp"

#include "device/cuda_libraries.hpp"

namespace lockstep::device {

CudaStatus probe_cuda() {
  return {.devices = 0, .why_none = "this build has no CUDA back end"};
}

std::map<std::string, std::string> cuda_libraries() {
  return {};
}

std::unique_ptr<Device> open_cuda(int /*local_rank*/) {
  throw BadInput("cannot use a GPU: {}", probe_cuda().why_none);
}

}  // namespace lockstep::device
