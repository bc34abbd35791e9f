#include "lockstep/device/device.hpp"

#include "lockstep/base/error.hpp"
#include "lockstep/device/cuda_libraries.hpp"

#include "device/driver.hpp"

namespace lockstep::device {

CudaStatus probe_cuda() {
  return status_without_cuda();
}

std::map<std::string, std::string> cuda_libraries() {
  return {};
}

std::unique_ptr<Device> open_cuda(int /*local_rank*/) {
  throw BadInput("cannot use a GPU: {}", probe_cuda().why_none);
}

}  // namespace lockstep::device
