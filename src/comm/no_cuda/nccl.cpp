#include "comm/nccl.hpp"

#include "lockstep/base/error.hpp"

namespace lockstep::comm {

std::unique_ptr<Transport> connect_nccl(World& /*world*/, device::Device& /*device*/) {
  throw Failure("this build of Lockstep has no NCCL: it was configured without CUDA");
}

std::string nccl_version() {
  return "";
}

}  // namespace lockstep::comm
